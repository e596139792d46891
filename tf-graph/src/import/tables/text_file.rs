//! Reads the keys and values of a table from lines of text, as `InitializeTableFromTextFileV2` does.

use tf_dialect::prelude::*;

/// What `key_index` and `value_index` may be, besides a column.
const WHOLE_LINE: i64 = -2;
const LINE_NUMBER: i64 = -1;

/// The keys and the values, of these two types.
pub fn read<'s>(op: Op<'s>, name: &str, text: &[u8], types: [DType; 2]) -> Result<[Tensor<'s>; 2]> {
    let text = String::from_utf8_lossy(text).replace('\r', "");
    let mut lines: Vec<&str> = text.lines().collect();
    if let Ok(count) = usize::try_from(op.required("vocab_size", Attr::as_int)?) {
        ensure!(count <= lines.len(), op, "needs {count} lines, but the asset '{name}' has {}", lines.len();
            "correct the file, or the initializer's vocab_size");
        lines.truncate(count);
    }
    Ok([column(op, name, &lines, "key_index", types[0])?, column(op, name, &lines, "value_index", types[1])?])
}

fn column<'s>(op: Op<'s>, name: &str, lines: &[&str], attr: &'static str, dtype: DType) -> Result<Tensor<'s>> {
    let (index, offset) = (op.required(attr, Attr::as_int)?, op.required("offset", Attr::as_int)?);
    let delimiter = op.required("delimiter", Attr::as_str)?;
    let mut data = Vec::new();
    for (number, &line) in (0i64..).zip(lines) {
        let field = match index {
            WHOLE_LINE => line,
            _ => line.split(delimiter).nth(index as usize).unwrap_or_default(),
        };
        let field = field.trim_ascii();
        // As in TensorFlow, the offset is added to line numbers and to 32-bit integers alone.
        let element = match dtype {
            _ if line.is_empty() => None,
            DType::I64 if index == LINE_NUMBER => Some(number.wrapping_add(offset).to_le_bytes().to_vec()),
            DType::I64 => field.parse().ok().map(|x: i64| x.to_le_bytes().to_vec()),
            DType::I32 => field.parse().ok().map(|x: i32| x.wrapping_add(offset as i32).to_le_bytes().to_vec()),
            DType::F32 => field.parse().ok().map(|x: f32| x.to_le_bytes().to_vec()),
            DType::F64 => field.parse().ok().map(|x: f64| x.to_le_bytes().to_vec()),
            _ => None,
        };
        let Some(element) = element else {
            let (kind, place) = (dtype.name(), number + 1);
            bail!(op, "finds no {kind} for its {attr} {index} in line {place} of the asset '{name}': {line:.80?}";
                "correct the file; TensorFlow cannot load this model either")
        };
        data.extend(element);
    }
    Ok(Tensor::new(op.cx(), dtype, &[lines.len() as i64], data.into()).expect("each line gave one element"))
}
