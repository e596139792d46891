//! Reads TensorFlow's MLIR as bytecode.
//!
//! [`mlir_bytecode`] takes the file apart, [`entries`] decodes its types, attributes and locations, and this file makes
//! the ops.

mod entries;

use ir::{Attr, Block, Builder, Context, Error, Few, Loc, Module, Name, Op, Result, Value};
use mlir_bytecode::Cursor;

use crate::table::{ArgDef, AttrDef};
use crate::{Kind, Traits, names};
use entries::Entries;

/// From this version, the sizes of an op's segments follow its other properties as plain numbers.
const VERSION_WITH_PLAIN_SEGMENTS: usize = 6;

/// Reads and verifies a module. `file` is its name, for errors.
pub fn read<'s>(cx: Context<'s>, file: &str, bytes: &bytes::Bytes) -> Result<Module<'s>> {
    let unreadable = || {
        Error::new(format_args!("{file} is MLIR bytecode that is corrupt, too new, or not of a TensorFlow graph"))
            .help("write it again with tf.mlir.experimental.write_bytecode, or give the module as text")
    };
    let container = mlir_bytecode::Module::read(bytes).ok_or_else(unreadable)?;
    let lowered = |op: &&mlir_bytecode::Op| matches!(op.dialect, "vhlo" | "stablehlo" | "mhlo");
    let functions = container.root.regions.iter().flat_map(|region| &region.ops);
    let inner_ops = functions.clone().flat_map(|func| &func.regions).flat_map(|region| &region.ops);
    if functions.chain(inner_ops).any(|op| lowered(&op)) {
        return Err(
            Error::new(format_args!("{file} is StableHLO, which is XLA's input")).help("give a TensorFlow graph")
        );
    }
    let mut reader = Reader { entries: Entries::new(cx, &container, bytes), version: container.version };
    let root = reader.op(&container.root, Builder::detached(cx, Loc::unknown()), &mut Vec::new());
    let module = root.and_then(Module::cast).ok_or_else(unreadable)?;
    crate::verify(module)?;
    Ok(module)
}

struct Reader<'m, 's> {
    entries: Entries<'m, 's>,
    version: usize,
}

/// The values that are in scope, by their numbers. A number that is kept for a later op has none yet.
type Scope<'s> = Vec<Option<Value<'s>>>;

impl<'s> Reader<'_, 's> {
    fn op(&mut self, encoded: &mlir_bytecode::Op, position: Builder<'s>, scope: &mut Scope<'s>) -> Option<Op<'s>> {
        let cx = position.cx();
        let name = Name::new(cx, &format!("{}.{}", encoded.dialect, encoded.name));
        let kind = crate::op::kind_of(name);
        let b = position.at(self.entries.location(encoded.location)?.read_at(cx, Loc::unknown()));
        let mut op = if kind == Kind::Unknown { b.op(name) } else { b.op(kind) };
        for &operand in &encoded.operands {
            op = op.operand((*scope.get(operand)?)?);
        }
        for &ty in &encoded.result_types {
            op = op.result(self.entries.ty(ty)?);
        }
        if let Some(dictionary) = encoded.dictionary {
            op = op.attrs(self.entries.attr(dictionary)?.entries().iter().copied());
        }
        match encoded.properties {
            Some(data) if encoded.is_registered => op = op.attrs(self.properties(kind, data)?),
            Some(mut data) => op = op.attrs(self.entries.attr(data.number()?)?.entries().iter().copied()),
            None => {}
        }
        for region in &encoded.regions {
            if !region.has_block {
                op = op.region([]);
            } else if region.first == 0 {
                // No value of the regions around it has a number, either because it is isolated or they have none.
                op = op.region([self.block(region, &mut Vec::new())?]);
            } else if kind.has(Traits::ISOLATED) {
                return None;
            } else {
                op = op.region([self.block(region, scope)?]);
            }
        }
        Some(op.build())
    }

    fn block(&mut self, region: &mlir_bytecode::Region, scope: &mut Scope<'s>) -> Option<Block<'s>> {
        if region.first != scope.len() {
            return None;
        }
        let types: Option<Few<_>> = region.argument_types.iter().map(|&ty| self.entries.ty(ty)).collect();
        let block = Block::new(self.entries.cx, types?);
        scope.extend(block.args().map(Some));
        let mut next = scope.len();
        scope.resize(next + region.ops.iter().map(|op| op.result_types.len()).sum::<usize>(), None);
        for encoded in &region.ops {
            for result in self.op(encoded, Builder::at_end(block), scope)?.results() {
                scope[next] = Some(result);
                next += 1;
            }
        }
        scope.truncate(region.first);
        Some(block)
    }

    /// The attributes that an op's dialect declares, which come in order of name.
    fn properties(&mut self, kind: Kind, mut data: Cursor) -> Option<Vec<(Name<'s>, Attr<'s>)>> {
        let cx = self.entries.cx;
        let is_segments =
            |def: &&AttrDef| [names::OPERAND_SEGMENT_SIZES, names::RESULT_SEGMENT_SIZES].contains(&def.name);
        let inherent = kind.def().attrs.iter().filter(|def| def.inherent);
        let (segments, others): (Vec<_>, Vec<_>) =
            inherent.partition(|def| is_segments(def) && self.version >= VERSION_WITH_PLAIN_SEGMENTS);
        let mut attrs = Vec::new();
        for def in others {
            let (index, is_there) = if def.required { (data.number()?, true) } else { data.flagged()? };
            if is_there {
                attrs.push((Name::new(cx, def.name), self.entries.attr(index)?));
            }
        }
        for def in segments {
            let declared: &[ArgDef] =
                if def.name == names::OPERAND_SEGMENT_SIZES { kind.def().inputs } else { kind.def().outputs };
            let count = if kind == Kind::Replicate { 2 } else { declared.len() };
            attrs.push((Name::new(cx, def.name), Attr::i32_array(cx, &sparse_array(&mut data, count)?)));
        }
        if data.0.is_empty() { Some(attrs) } else { None }
    }
}

/// `count` numbers: either the first few, or pairs of a position and a number. The rest are zero.
fn sparse_array(data: &mut Cursor, count: usize) -> Option<Vec<i32>> {
    let mut values = vec![0; count];
    let (listed, has_positions) = data.flagged()?;
    let position_bits = if has_positions && listed > 0 { data.number().filter(|&bits| bits <= 8)? } else { 0 };
    for index in 0..listed {
        let number = data.number()?;
        let position = if has_positions { number & ((1 << position_bits) - 1) } else { index };
        *values.get_mut(position)? = (number >> position_bits).try_into().ok()?;
    }
    Some(values)
}
