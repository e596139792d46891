//! What any op may tell XLA besides its meaning: a sharding, a logical core and frontend attributes.

use super::Item;
use crate::fault::{Result, refuse, require};
use crate::node::Node;
use crate::rules::sharding::{constrained, require_rank, sharded};
use hlo::{Annotation, Mark};
use ir::Attr;
use proto::xla::FrontendAttributes;
use tf_dialect::{Kind, TfOp, names};
use xla_sharding::Sharding;

impl Node<'_> {
    /// Puts the op's annotations on the instructions that were made for it, which are those since `start`.
    pub(super) fn annotate(self, start: Mark) -> Result<()> {
        if !self.walk.is_whole_program() {
            return Ok(());
        }
        let stated = if places_itself(self.kind()) { None } else { stated_sharding(self)? };
        if let Some(sharding) = stated {
            self.shard(start, &sharding)?;
        } else if let Some(core) = self.core()? {
            self.b.annotate_since(start, &sharded(&Sharding::Maximal(core)));
        }
        if self.op.has_attr(names::XLA_FRONTEND_ATTRIBUTES) {
            let stated: FrontendAttributes = self.proto_attr(names::XLA_FRONTEND_ATTRIBUTES)?;
            require!(!stated.map.contains_key(""), "has a frontend attribute with no name"; "name it, or remove it");
            let frontend_attributes = stated.map.into_iter().collect();
            self.b.annotate_since(start, &Annotation { frontend_attributes, sharding: None });
        }
        Ok(())
    }

    /// The core that the op must run on, if there is a choice.
    fn core(self) -> Result<Option<i64>> {
        let (placed, cores) = (self.op.logical_core(), self.walk.options.cores());
        if let (Some(core), Some(cores)) = (placed, cores) {
            require!(
                (0..cores as i64).contains(&core),
                "is placed on core {core}, but the program has {cores} core(s)";
                "place it on another core, or raise num_cores_per_replica"
            );
        }
        Ok(match cores {
            Some(1) => None,
            // XLA's partitioner does not guess where a side effect happens, and TensorFlow's default is the first core.
            Some(_) if self.has_side_effect() => placed.or(Some(0)),
            _ => placed,
        })
    }

    fn has_side_effect(self) -> bool {
        use Kind::*;
        match self.kind() {
            XlaSend | XlaRecv | InfeedDequeue | InfeedDequeueTuple | OutfeedEnqueue | OutfeedEnqueueTuple => true,
            XlaCustomCallV2 => self.flag("has_side_effect"),
            _ => false,
        }
    }

    /// A tiling is for one rank, so it goes on the results alone. Any other sharding goes on every instruction.
    fn shard(self, start: Mark, sharding: &Sharding) -> Result<()> {
        let count = self.op.num_results();
        let of_results = match sharding {
            Sharding::Tuple(parts) if parts.len() == count => parts.clone(),
            Sharding::Tuple(parts) => refuse!("has {count} results, but a sharding for {}", parts.len();
                "give it one sharding for each result"),
            _ => vec![sharding.clone(); count],
        };
        let fits_any_rank = !matches!(sharding, Sharding::Tiled(_) | Sharding::Tuple(_));
        if self.has_side_effect() {
            require!(
                matches!(sharding, Sharding::Maximal(_) | Sharding::Manual),
                "has a side effect, and so cannot have the sharding {sharding}";
                "place it on one core"
            );
        } else {
            for (result, sharding) in self.op.results().zip(&of_results) {
                let Item::Tensor(value) = self.walk.item(result) else { continue };
                require_rank(sharding, value.rank())?;
                if value.is_open_to_sharding(start) {
                    value.annotate(sharded(sharding));
                } else {
                    self.walk.bind(result, Item::Tensor(constrained(value, sharding)));
                }
            }
        }
        if fits_any_rank {
            self.b.annotate_since(start, &sharded(sharding));
        }
        Ok(())
    }
}

/// The op's `_XlaShardingV2`, or else its `_XlaSharding`.
pub fn stated_sharding(op: Node) -> Result<Option<Sharding>> {
    let Some(name) = [names::XLA_SHARDING_V2, names::XLA_SHARDING].into_iter().find(|&name| op.op.has_attr(name))
    else {
        return Ok(None);
    };
    let sharding = Sharding::decode(op.attr(name, Attr::as_bytes)?)?;
    if let Some(cores @ 2..) = op.walk.options.cores() {
        sharding.check(None, cores)?;
    }
    Ok(Some(sharding))
}

/// Whether the op's rule reads its sharding.
fn places_itself(kind: Kind) -> bool {
    matches!(kind, Kind::XlaSharding | Kind::XlaSpmdFullToShardShape | Kind::XlaSpmdShardToFullShape)
        || matches!(kind, Kind::InfeedDequeue | Kind::InfeedDequeueTuple)
}
