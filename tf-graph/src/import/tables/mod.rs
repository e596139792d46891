//! Turns the tables of numbers that nothing writes after loading into constants, for a device program.
//! ```text
//! %table = tf.HashTableV2                             %keys, %values = tf.Const, from loading the model
//! tf.LookupTableFindV2(%table, %x, %default)    =>    plain ops that look for %x among %keys
//! ```
//! [`contents`] replays what loading does to a table, and [`search`] writes the plain ops.

mod contents;
mod search;
mod text_file;

use tf_dialect::attrs::TfAttr;
use tf_dialect::prelude::*;
use tf_transforms::effects;

use super::Library;
use super::freeze::Classes;
use super::state::State;
use crate::Model;
use search::HashedTable;

const KEEP_ON_HOST: &str = "`bridge compile` keeps such a table on the host; or cut the graph after it with --input";

/// The tables from integers to numbers, each with the ops that give its handle.
pub type Tables<'s> = IndexMap<State, Vec<Op<'s>>>;

pub fn of_numbers_in(module: Module) -> Tables {
    use Kind::*;
    let mut tables = Tables::default();
    let is_table = |op: Op| {
        matches!(op.kind(), HashTableV2 | MutableHashTableV2 | MutableHashTableOfTensorsV2 | MutableDenseHashTableV2)
    };
    for op in module.find_all(|op| is_table(op) && element_types(op).is_some()) {
        if let Some(state) = State::of(op) {
            tables.entry(state).or_default().push(op);
        }
    }
    tables
}

/// The types of a table's keys and values, if a device can hold both.
fn element_types(table: Op) -> Option<(DType, DType)> {
    let stated = |name| table.attr(name).and_then(TfAttr::as_dtype);
    let key = table.get_operand(0).map(|empty_key| empty_key.dtype()).or_else(|| stated("key_dtype"))?;
    let value = stated("value_dtype")?;
    if matches!(key, DType::I32 | DType::I64) && Tensor::can_encode(value) { Some((key, value)) } else { None }
}

/// `loader` is what loading the model does, as a function whose first parameters are the paths of the assets.
pub fn freeze<'s>(
    model: &Model,
    library: &Library<'_, 's>,
    module: Module<'s>,
    tables: &Tables<'s>,
    loader: Func<'s>,
) -> Result<()> {
    if tables.is_empty() {
        return Ok(());
    }
    let users = users_of(module, tables)?;
    let written = model.written_state(module.cx(), library);
    for ((state, handles), users) in tables.iter().zip(users) {
        let (name, table) = (&state.name, handles[0]);
        let (writers, readers): (Vec<Op>, Vec<Op>) = users.into_iter().partition(|&op| effects::may_write(op));
        if table.is(Kind::HashTableV2) && writers.iter().all(|&op| contents::fills_whole_table(op)) {
            // Such a table is filled once. Filling it again changes nothing, or fails.
            writers.into_iter().for_each(Op::erase);
        } else if let Some(&writer) = writers.first() {
            bail!(writer, "writes the table '{name}', which a device program can only read"; "{KEEP_ON_HOST}");
        } else if let Some((key, _)) = written.iter().find(|(_, written)| written.contains(state)) {
            bail!(table, "is the table '{name}', which the signature '{key}' writes, so it cannot be a constant"; "{KEEP_ON_HOST}");
        }
        let contents = contents::after_loading(model, loader, state, table).map_err(|error| {
            error
                .note(table.loc(), format_args!("this is needed for the contents of the table '{name}'"))
                .or_help(KEEP_ON_HOST)
        })?;
        let hashed = HashedTable::new(module.cx(), &contents);
        for op in readers {
            let b = Builder::before(op);
            match op.kind() {
                Kind::LookupTableFindV2 => op.replace_with([hashed.find(b, op.operand(1), op.operand(2))]),
                Kind::LookupTableSizeV2 => op.replace_with([b.scalar(DType::I64, contents.rows.len() as i64)]),
                // The order of an export is that of TensorFlow's own hashing, so it is left for phase 2 to refuse.
                _ => {}
            }
        }
    }
    Ok(())
}

/// For each table, the ops that do more with its handle than pass it on.
fn users_of<'s>(module: Module<'s>, tables: &Tables<'s>) -> Result<Vec<Vec<Op<'s>>>> {
    let (symbols, mut classes) = (SymbolTable::new(module), Classes::default());
    let handles = |op: Op<'s>| op.operands().filter(|value| value.is_resource());
    let takes_or_gives = |op: Op<'s>| op.operands().chain(op.results()).any(|value| value.is_resource());
    let ends = module.find_all(|op| takes_or_gives(op) && !classes.follow(&symbols, op));
    let table_of_op: Map<Op, usize> =
        tables.values().enumerate().flat_map(|(index, ops)| ops.iter().map(move |&op| (op, index))).collect();
    let table_of_class: Map<usize, usize> =
        tables.values().flatten().map(|op| (classes.of(op.result(0)), table_of_op[op])).collect();
    let parameters = module.funcs().into_iter().filter(|func| func.is_public()).flat_map(|func| func.args());
    for source in ends.iter().flat_map(|op| op.results()).chain(parameters).filter(|value| value.is_resource()) {
        let Some(&index) = table_of_class.get(&classes.of(source)) else { continue };
        ensure!(source.def().and_then(|op| table_of_op.get(&op)) == Some(&index), tables[index][0],
            "is a table that the program chooses at run time, in place of another resource";
            "look the keys up in both, and choose between the values");
    }
    let mut users = vec![Vec::new(); tables.len()];
    for op in ends {
        if let Some(&index) = handles(op).find_map(|handle| table_of_class.get(&classes.of(handle))) {
            users[index].push(op);
        }
    }
    Ok(users)
}
