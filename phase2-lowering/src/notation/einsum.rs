//! Einsum equations, such as `...ij,...jk->...ik`.

use tf_dialect::semantics::Result;

/// The name of an axis: a letter's code, or -1, -2, ... for the axes of the ellipsis from its last.
pub type Label = i32;

/// An equation with its ellipses spelled out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Equation {
    /// For each operand, the label of each axis.
    pub inputs: Vec<Vec<Label>>,
    /// The label of each axis of the result.
    pub output: Vec<Label>,
}

/// A term's labels, with an ellipsis as wide as `width` makes it from the number of letters.
fn labels(term: &str, width: impl FnOnce(usize) -> Option<usize>) -> Option<Vec<Label>> {
    let label = |letter: char| if ".,->".contains(letter) { None } else { Some(letter as Label) };
    let letters = |text: &str| text.chars().map(label).collect::<Option<Vec<_>>>();
    let Some((before, after)) = term.split_once("...") else { return letters(term) };
    let (before, after) = (letters(before)?, letters(after)?);
    let width = width(before.len() + after.len())? as Label;
    Some(before.into_iter().chain(-width..0).chain(after).collect())
}

impl Equation {
    /// Reads text such as `...ij,jk->...ik`. The operands' ranks give each ellipsis its width.
    pub fn parse(equation: &str, ranks: &[usize]) -> Result<Self> {
        let invalid = |why: &str| format!("has the equation '{equation}', which {why}");
        let text = equation.replace(' ', "");
        let (inputs, output) = text.split_once("->").ok_or_else(|| invalid("has no '->'"))?;
        if inputs.split(',').count() != ranks.len() {
            return Err(invalid("does not have one term for each operand"));
        }
        let input = |(term, &rank): (&str, &usize)| {
            labels(term, |named| rank.checked_sub(named)).filter(|all| all.len() == rank)
        };
        let inputs: Option<Vec<_>> = inputs.split(',').zip(ranks).map(input).collect();
        let inputs = inputs.ok_or_else(|| invalid(&format!("does not fit operands of ranks {ranks:?}")))?;
        let width = inputs.iter().flatten().map(|label| -label).max().unwrap_or(0).max(0) as usize;
        let output = labels(output, |_| Some(width)).ok_or_else(|| invalid("has a malformed output"))?;
        if !output.iter().all(|label| inputs.iter().any(|input| input.contains(label))) {
            return Err(invalid("has an output label that no input has"));
        }
        if width > 0 && !output.contains(&-1) {
            return Err(invalid("has no ellipsis in its output for the axes that broadcast"));
        }
        Ok(Self { inputs, output })
    }
}
