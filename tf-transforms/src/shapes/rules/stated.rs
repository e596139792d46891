//! The shapes that the op table states as formulas.

use tf_dialect::prelude::*;
use tf_dialect::table::{Leading, ShapeFormula, SizeSource};

use super::{Shapes, Site};
use crate::shapes::dims::{Dims, Shape};

pub(super) fn rule(site: &Site) -> Shapes {
    let formulas = site.op.kind().def().shapes;
    if formulas.is_empty() {
        return None;
    }
    // An empty list has no operand to ask, and one past the last reads as unknown.
    let first_of = |mut range: std::ops::Range<usize>| range.next().unwrap_or(usize::MAX);
    let operands: Few<usize> = site.op.operand_segments()?.into_iter().map(first_of).collect();
    let mut shapes = Few::new();
    for (output, results) in site.op.result_segments()?.into_iter().enumerate() {
        let shape = formulas.get(output).and_then(|formula| evaluate(site, &operands, formula.as_ref()?));
        shapes.extend(std::iter::repeat_n(shape, results.len()));
    }
    Some(shapes)
}

/// `operands` has the operand that stands for each declared input.
fn evaluate(site: &Site, operands: &[usize], formula: &ShapeFormula) -> Shape {
    let mut dims = match formula.leading {
        Leading::Nothing => Dims::new(),
        Leading::ValueOf { input } => site.as_shape(operands[input])?,
        Leading::ShapeOf { input, dropped } => {
            let dims = site.dims(operands[input])?;
            Dims::from_slice(&dims[..dims.len().checked_sub(dropped)?])
        }
    };
    let size = |source: &SizeSource| match *source {
        SizeSource::Fixed(size) => Some(size),
        SizeSource::Attr(name) => site.positive_attr(name),
        SizeSource::Axis { input, axis } => Some(site.size(operands[input], axis)),
        SizeSource::Entry { input, entry } => *site.entries(operands[input])?.get(entry)?,
    };
    for sources in &formula.sizes {
        dims.push(sources.iter().filter_map(size).find(|&size| size >= 0).unwrap_or(DYNAMIC));
    }
    Some(dims)
}
