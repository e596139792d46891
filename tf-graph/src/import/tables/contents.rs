//! What the restore op and the init op leave in a table.

use bytes::Bytes;
use tf_dialect::attrs::TfAttr;
use tf_dialect::prelude::*;
use tf_transforms::{edit, effects};

use super::{element_types, text_file};
use crate::Model;
use crate::files::ModelFile;
use crate::import::loading::{computed_ahead, module_of};
use crate::import::state::State;

/// The most bytes of keys or values that a repeated constant is spelled out to.
const MAX_BYTES: usize = 1 << 31;

pub struct Contents<'s> {
    pub value_type: DType,
    /// The shape of the value for one key.
    pub value_shape: &'s [i64],
    /// The bytes of each key's value.
    pub rows: IndexMap<i64, Bytes>,
}

/// Whether the op gives a table all of its contents, in place of any that it had.
pub fn fills_whole_table(op: Op) -> bool {
    matches!(op.kind(), Kind::InitializeTableV2 | Kind::InitializeTableFromTextFileV2 | Kind::LookupTableImportV2)
}

pub fn after_loading<'s>(model: &Model, loader: Func<'s>, state: &State, table: Op<'s>) -> Result<Contents<'s>> {
    let (key_type, value_type) = element_types(table).expect("the table is one of numbers");
    let value_shape = table.attr("value_shape").and_then(TfAttr::as_shape).flatten().unwrap_or_default();
    let mut contents = Contents { value_type, value_shape, rows: IndexMap::default() };
    let handles: Set<Value> =
        loader.body().ops().filter(|&op| State::of(op).as_ref() == Some(state)).map(|op| op.result(0)).collect();
    let writes = |op: &Op| effects::may_write(*op) && op.operands().any(|value| handles.contains(&value));
    let writers: Vec<Op> = loader.body().ops().filter(writes).collect();
    ensure!(!writers.is_empty(), table, "is a table that loading the model does not fill";
        "export the model with the table's initializer or its checkpoint");
    let unused_keys = marks_of_unused_buckets(loader, &handles)?;
    for op in writers {
        let entries = match op.kind() {
            Kind::InitializeTableV2 | Kind::LookupTableImportV2 | Kind::LookupTableInsertV2 => {
                contents.paired(op, &operand(loader, op, 1)?, &operand(loader, op, 2)?)?
            }
            Kind::InitializeTableFromTextFileV2 => {
                let name = asset_name(model, loader, op)?;
                let text = ModelFile::open(&model.asset_path(&name)?)?.read_all()?;
                let [keys, values] = text_file::read(op, &name, &text, [key_type, value_type])?;
                contents.paired(op, &keys, &values)?
            }
            _ => bail!(op, "fills a table in a way that cannot be computed ahead"),
        };
        if fills_whole_table(op) {
            contents.rows.clear();
        }
        contents.rows.reserve(entries.len());
        for (key, row) in entries.into_iter().filter(|(key, _)| !unused_keys.contains(key)) {
            let differs = contents.rows.insert(key, row.clone()).is_some_and(|earlier| earlier != row);
            ensure!(!(differs && table.is(Kind::HashTableV2)), op, "gives the key {key} two different values";
                "remove one of them; TensorFlow cannot load this model either");
        }
    }
    Ok(contents)
}

impl Contents<'_> {
    fn paired(&self, op: Op, keys: &Tensor, values: &Tensor) -> Result<Vec<(i64, Bytes)>> {
        let elements =
            self.value_shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.try_into().ok()?));
        let fits = keys.dtype().is_integer()
            && values.dtype() == self.value_type
            && elements.and_then(|elements| elements.checked_mul(keys.len())) == Some(values.len());
        ensure!(fits, op, "cannot fill its table with a {} for the keys {}", values.ty(), keys.ty(); "export the model again");
        let width = self.value_type.bytes().unwrap_or_default();
        ensure!(
            values.len().max(keys.len()) <= MAX_BYTES / width.max(8),
            op,
            "fills a table of over {MAX_BYTES} bytes"
        );
        let data = if values.is_splat() { values.data().repeat(values.len()).into() } else { values.data().clone() };
        let row = elements.unwrap_or_default() * width;
        Ok((0..keys.len()).filter_map(|i| Some((keys.int(i)?, data.slice(i * row..(i + 1) * row)))).collect())
    }
}

/// A dense table is saved with all of its buckets. These keys stand in the ones that hold nothing.
fn marks_of_unused_buckets<'s>(loader: Func<'s>, handles: &Set<Value<'s>>) -> Result<Vec<i64>> {
    let mut marks = Vec::new();
    for table in handles.iter().filter_map(|handle| handle.def()) {
        for index in 0..table.num_operands() {
            let mark = operand(loader, table, index)?;
            ensure!(mark.shape().is_empty(), table, "has vectors as its keys, which a device program cannot look up");
            marks.extend(mark.int(0));
        }
    }
    Ok(marks)
}

/// The value of an operand of one of the loader's ops.
fn operand<'s>(loader: Func<'s>, op: Op<'s>, index: usize) -> Result<Tensor<'s>> {
    let constant = edit::skip_identities(op.operand(index)).def_of(Kind::Const);
    if let Some(tensor) = constant.and_then(|constant| constant.attr("value")?.as_tensor()) {
        return Ok(tensor);
    }
    let copy = loader.duplicate();
    let (_, twin) =
        loader.body().ops().zip(copy.body().ops()).find(|&(own, _)| own == op).expect("the op is the loader's");
    Ok(computed_ahead(copy, vec![twin.operand(index)], module_of(loader))?.remove(0))
}

/// The asset whose path an op takes. TF2 passes it through a variable.
fn asset_name(model: &Model, loader: Func, op: Op) -> Result<String> {
    let mut path = edit::skip_identities(op.operand(1));
    if let Some(read) = path.def_of(Kind::ReadVariableOp) {
        let assigns = |op: &Op| op.is(Kind::AssignVariableOp) && op.operand(0) == read.operand(0);
        let assignment = loader.body().ops().take_while(|&op| op != read).filter(assigns).last();
        path = assignment.map_or(path, |assignment| edit::skip_identities(assignment.operand(1)));
    }
    match loader.args().zip(model.assets()?.into_values()).find(|&(parameter, _)| parameter == path) {
        Some((_, name)) => Ok(name),
        None => bail!(op, "reads a file that is not one of the model's assets";
            "export a SavedModel, which takes the file along"),
    }
}
