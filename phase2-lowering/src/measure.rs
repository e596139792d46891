//! Lowers a function to find what it costs, and which of its ops that is due to.

use crate::Options;
use crate::entry::lower_and;
use hlo::{Costs, Origin};
use ir::{Func, Located, Map, Place, Result, SymbolTable};
use tf_dialect::{Kind, TfOp};

/// What [`measure`] finds. It holds nothing of a session.
pub struct Measured {
    /// Of one replica.
    pub costs: Costs,
    /// The op behind each origin that `costs` mentions.
    ops: Map<u32, MeasuredOp>,
}

/// An op that instructions were made for.
pub struct MeasuredOp {
    /// Its [`ir::Op::id`].
    pub id: usize,
    /// What kind of op it is.
    pub kind: Kind,
    /// Where it is from.
    pub place: Place,
}

impl Measured {
    /// The op that instructions were made for, if they were made for one.
    pub fn op_of(&self, origin: Origin) -> Option<&MeasuredOp> {
        self.ops.get(&origin.0)
    }
}

/// Fails where [`lower`](crate::lower) does.
pub fn measure(symbols: &SymbolTable, entry: Func, options: &Options) -> Result<Measured> {
    let (_, measured) = lower_and(symbols, entry, options, |walk, results| {
        let costs = walk.b.costs(results);
        let charged = costs.charges.iter().map(|charge| charge.origin);
        let looping = costs.loops.iter().map(|each| each.origin);
        let sharded = costs.sharded.iter().flat_map(|value| [value.origin, value.producer]);
        let mut ops = Map::default();
        for origin in charged.chain(looping).chain(sharded) {
            if let Some(op) = walk.op_of(origin) {
                ops.entry(origin.0).or_insert_with(|| MeasuredOp { id: op.id(), kind: op.kind(), place: op.place() });
            }
        }
        Measured { costs, ops }
    })?;
    Ok(measured)
}
