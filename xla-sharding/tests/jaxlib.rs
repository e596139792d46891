//! Compares this crate with what jaxlib says about the shardings in `jaxlib_cases.txt`, and feeds it bad ones.

use itertools::Itertools;
use xla_sharding::Sharding;

fn numbers(text: &str) -> Vec<i64> {
    text.split_terminator(',').map(|number| number.parse().unwrap()).collect()
}

#[test]
fn agrees_with_jaxlib() {
    for line in include_str!("jaxlib_cases.txt").lines() {
        let (given, text, hex, shape, tile_shape, offsets) = line.split('|').collect_tuple().unwrap();
        let proto = const_hex::decode(hex).unwrap();
        let sharding = Sharding::decode(&proto).unwrap();
        assert_eq!(sharding.to_string(), text, "{line}");
        assert_eq!(text.parse(), Ok(sharding.clone()), "{line}");
        // We write a maximal sharding as TensorFlow does, with a grid of one tile.
        if !given.contains("maximal") {
            assert_eq!(sharding.encode(), proto, "{line}");
        }

        // XLA sorts the devices within a replicated group, so the text as given is compared by its meaning.
        let (given, shape) = (given.parse::<Sharding>().unwrap(), numbers(shape));
        assert_eq!(given.tile_shape(&shape), numbers(tile_shape), "{line}");
        for (core, offset) in offsets.split_whitespace().enumerate() {
            assert_eq!(given.tile(&shape, core as i64).unwrap().offset, numbers(offset), "{line}");
        }
        if given.as_tiling().is_none_or(|tiling| tiling.subgroups().is_empty()) {
            assert_eq!(given, sharding, "{line}");
        }
    }
}

#[test]
fn uneven_tiles_cover_the_array_once() {
    let sharding: Sharding = "{devices=[4]3,2,1,0}".parse().unwrap();
    let tiles = (0..4).map(|core| sharding.tile(&[5], core).unwrap()).map(|tile| (tile.offset[0], tile.size[0]));
    assert_eq!(tiles.collect_vec(), [(5, 0), (4, 1), (2, 2), (0, 2)]);
}

#[test]
fn refuses_what_is_no_sharding() {
    for (text, cause) in [
        ("{devices=[2,2]0,1,2}", "needs 4 devices"),
        ("{devices=[2]1,1}", "listed twice"),
        ("{devices=[0]<=[0]}", "must be positive"),
        ("{devices=[99999999999]<=[99999999999]}", "at most"),
        ("{devices=[2,2]<=[2,2]T(0,0)}", "not an order"),
        ("{devices=[2]0,1 last_tile_dims={manual, replicated}}", "too few axes"),
        ("{maximal}", "expected `device`"),
        ("{replicated} x", "expected the end"),
        ("{{{replicated}}}", "expected `replicated`"),
    ] {
        let message = text.parse::<Sharding>().unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
