//! A sharding, as text or as a proto, survives a round trip through both, and tiles any shape that it fits.
#![no_main]

use xla_sharding::Sharding;

libfuzzer_sys::fuzz_target!(|attribute: &[u8]| {
    let Ok(sharding) = Sharding::decode(attribute) else { return };
    let text = sharding.to_string();
    assert_eq!(text.parse::<Sharding>().unwrap().to_string(), text);
    assert!(Sharding::decode(&sharding.encode()).unwrap().is_equivalent(&sharding));
    let shape = [5, 0, i64::MAX, 1];
    for (rank, cores) in (0..=shape.len()).flat_map(|rank| [1, 2, 4, 8].map(|cores| (rank, cores))) {
        if sharding.check(Some(rank), cores).is_ok() {
            _ = (sharding.tile_shape(&shape[..rank]), sharding.tile(&shape[..rank], cores as i64 - 1));
        }
    }
});
