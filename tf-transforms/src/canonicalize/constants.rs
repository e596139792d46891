//! Leaves one op for each distinct constant, at the start of the function or of the island that uses it.

use tf_dialect::prelude::*;

use crate::edit::has_sharding;

/// Gathers the constants, and returns the function's ops in order.
pub(super) fn gather(func: Func) -> Vec<Op> {
    let mut ops = Vec::new();
    visit_scope(func.region(0), &mut ops);
    ops
}

/// A block at whose start constants gather.
struct Scope<'s> {
    home: Block<'s>,
    constants: Map<(Kind, Option<Attr<'s>>, Type<'s>), Value<'s>>,
    /// Whether nothing but constants has been met so far.
    at_start: bool,
}

fn visit_scope<'s>(region: Region<'s>, ops: &mut Vec<Op<'s>>) {
    if let Some(home) = region.first() {
        Scope { home, constants: Map::default(), at_start: true }.visit(region, ops);
    }
}

impl<'s> Scope<'s> {
    fn visit(&mut self, region: Region<'s>, ops: &mut Vec<Op<'s>>) {
        for block in region.blocks() {
            let mut next = block.first();
            while let Some(op) = next {
                next = op.next();
                let kind = op.kind();
                if kind.has(Traits::CONSTANT) {
                    ops.extend(self.adopt(op));
                    continue;
                }
                self.at_start = false;
                ops.push(op);
                // Nothing is known of an unknown op's regions, not even that they may use outer values.
                let own_scope = matches!(kind, Kind::Island | Kind::Unknown) || kind.has(Traits::ISOLATED);
                for inner in op.regions() {
                    if own_scope { visit_scope(inner, ops) } else { self.visit(inner, ops) }
                }
            }
        }
    }

    /// The constant op, unless an earlier one takes its place.
    fn adopt(&mut self, op: Op<'s>) -> Option<Op<'s>> {
        let value = op.result(0);
        if has_sharding(op) {
            return Some(op);
        }
        let first = *self.constants.entry((op.kind(), op.attr("value"), value.ty())).or_insert(value);
        if first != value {
            op.replace_with([first]);
            return None;
        }
        Some(if self.at_start { op } else { Builder::at_start(self.home).insert(op) })
    }
}
