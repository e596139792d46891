//! What TensorFlow's shape function says of one output, where a short formula can say it.
//!
//! ```text
//! formula = [leading] ["[" sizes "]"]        sizes are separated by ","; an empty formula says nothing
//! leading = "=" input ["-" count]            the input's shape, without its last `count` axes
//!         | "#" input                        the input's value
//! size    = "?" | source {"/" source}        any source that is known
//! source  = number | "@" attribute | input "." axis | input "#" entry
//! ```
//! An input is a position in [`OpDef::inputs`](super::OpDef::inputs), and stands for the first operand of a list.

/// The shape of each result of one declared output.
#[derive(Debug, PartialEq)]
pub struct ShapeFormula {
    /// The axes that come before those of `sizes`.
    pub leading: Leading,
    /// For each further axis, the places that hold its size.
    pub sizes: Vec<Vec<SizeSource>>,
}

/// Where the first axes of a result come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Leading {
    /// There are none.
    Nothing,
    /// The shape of an operand.
    ShapeOf {
        /// The position of the operand's declaration.
        input: usize,
        /// How many of its last axes are left out.
        dropped: usize,
    },
    /// The elements of an operand that is a vector of sizes.
    ValueOf {
        /// The position of the operand's declaration.
        input: usize,
    },
}

/// Where one size of a result comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SizeSource {
    /// The same for all operands and attributes.
    Fixed(i64),
    /// An integer attribute, if it is positive.
    Attr(&'static str),
    /// A negative axis counts from the end.
    Axis {
        /// The position of the operand's declaration.
        input: usize,
        /// The axis of that operand whose size it is.
        axis: i64,
    },
    /// One element of an integer operand.
    Entry {
        /// The position of the operand's declaration.
        input: usize,
        /// The index of the element.
        entry: usize,
    },
}

pub(super) fn formula(text: &'static str) -> Option<ShapeFormula> {
    if text.is_empty() {
        return None;
    }
    let (head, sizes) = text.trim_end_matches(']').split_once('[').unwrap_or((text, ""));
    let sources = |size: &'static str| size.split('/').filter(|&each| each != "?").map(source).collect();
    Some(ShapeFormula { leading: leading(head), sizes: sizes.split_terminator(',').map(sources).collect() })
}

fn leading(text: &str) -> Leading {
    if let Some(input) = text.strip_prefix('#') {
        return Leading::ValueOf { input: number(input) };
    }
    let Some(rest) = text.strip_prefix('=') else { return Leading::Nothing };
    let (input, dropped) = rest.split_once('-').unwrap_or((rest, "0"));
    Leading::ShapeOf { input: number(input), dropped: number(dropped) }
}

fn source(text: &'static str) -> SizeSource {
    if let Some(name) = text.strip_prefix('@') {
        SizeSource::Attr(name)
    } else if let Some((input, axis)) = text.split_once('.') {
        SizeSource::Axis { input: number(input), axis: number(axis) }
    } else if let Some((input, entry)) = text.split_once('#') {
        SizeSource::Entry { input: number(input), entry: number(entry) }
    } else {
        SizeSource::Fixed(number(text))
    }
}

fn number<T: std::str::FromStr>(text: &str) -> T {
    text.parse().unwrap_or_else(|_| unreachable!("the op table has '{text}' for a number"))
}
