//! What a TensorFlow value is during the walk, and how it crosses the boundary of a branch or a loop.

use super::failures::FailureId;
use super::state::CellId;
use crate::fault::{Result, refuse, require};
use hlo::{Builder, Element, Shape, Value};
use ir::Type;

const ONE_SHAPE: &str = "pad the values to one shape, in every branch and iteration";

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Tensor(Value<'a>),
    /// Refers to a variable, a tensor array or a stack.
    Handle(CellId),
    List(List<'a>),
    /// Could not be lowered. That is an error only if a result or a side effect comes to depend on it.
    Failed(FailureId),
    /// A control edge, or the content of a cell that has not been set.
    Nothing,
}

/// A sequence of tensors of one shape, stacked in a buffer of static size.
#[derive(Clone, Copy)]
pub struct List<'a> {
    /// `None` stands for zeros, until the elements' shape is known.
    pub buffer: Option<Value<'a>>,
    pub length: Length<'a>,
    /// For a list of lists, whose buffers are this one's rows: for each, its length and then its own `inner_lengths`.
    pub inner_lengths: Option<Value<'a>>,
    /// The rows of the buffer.
    pub slots: i64,
    pub growth: Growth,
    /// Whether a write adds to the element, as in an array of gradients.
    pub accumulates: bool,
    /// Whether it was scattered into at positions known only at run time. TensorFlow extends a list to hold them, so
    /// `length` is then only the least that it may have.
    pub may_be_longer: bool,
    /// What is declared about the elements; the shape may be partial.
    pub element_type: Type,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Growth {
    /// The buffer already has room for the most elements that the list may hold.
    Bounded,
    /// The buffer is enlarged as needed, which is only possible by amounts known at compile time.
    Free,
}

#[derive(Clone, Copy)]
pub enum Length<'a> {
    Static(i64),
    Dynamic(Value<'a>),
}

impl<'a> Length<'a> {
    pub fn value(self, b: &'a Builder) -> Value<'a> {
        match self {
            Self::Static(length) => b.scalar(Element::S32, length),
            Self::Dynamic(length) => length,
        }
    }

    fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::Static(a), Self::Static(b)) => a == b,
            (Self::Dynamic(a), Self::Dynamic(b)) => a.id() == b.id(),
            _ => false,
        }
    }
}

impl<'a> Item<'a> {
    pub fn tensor(self) -> Option<Value<'a>> {
        if let Self::Tensor(value) = self { Some(value) } else { None }
    }

    pub fn describe(self) -> String {
        match self {
            Self::Tensor(value) => format!("a {}", value.shape()),
            Self::Handle(_) => "a resource".into(),
            Self::List(List { buffer: Some(buffer), .. }) => format!("a list stored as a {}", buffer.shape()),
            Self::List(_) => "a list".into(),
            Self::Failed(_) | Self::Nothing => "no value".into(),
        }
    }

    /// Whether both are the very same thing.
    pub fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::Tensor(a), Self::Tensor(b)) => a.id() == b.id(),
            (Self::Handle(a), Self::Handle(b)) => a == b,
            (Self::List(a), Self::List(b)) => {
                [a.buffer, a.inner_lengths].map(|part| part.map(Value::id))
                    == [b.buffer, b.inner_lengths].map(|part| part.map(Value::id))
                    && a.length.is(b.length)
                    && a.may_be_longer == b.may_be_longer
            }
            (Self::Failed(a), Self::Failed(b)) => a == b,
            (Self::Nothing, Self::Nothing) => true,
            _ => false,
        }
    }

    /// A *form* that can stand for either item. A form is an item whose values matter only for their shapes.
    pub fn common_form(self, other: Self, b: &'a Builder) -> Result<Self> {
        let same_shape = |x: Value, y: Value| x.shape() == y.shape();
        Ok(match (self, other) {
            (Self::Failed(_), _) | (_, Self::Nothing) => self,
            (_, Self::Failed(_)) | (Self::Nothing, _) => other,
            (Self::Tensor(x), Self::Tensor(y)) if same_shape(x, y) => self,
            (Self::Handle(x), Self::Handle(y)) => {
                require!(x == y, "chooses between resources at run time, which XLA cannot do"; "read the variables first, and choose between their values");
                self
            }
            (Self::List(x), Self::List(y)) => {
                let length = match (x.length, y.length) {
                    (Length::Dynamic(_), _) => x.length,
                    _ if x.length.is(y.length) => x.length,
                    _ => Length::Dynamic(x.length.value(b)),
                };
                require!(
                    x.slots == y.slots,
                    "changes the size of a list that has no maximum";
                    "give the list one, or the loop `maximum_iterations`"
                );
                let lengths = |list: List<'a>| list.inner_lengths.map(Value::shape);
                let fits = x.buffer.zip(y.buffer).is_none_or(|(a, b)| same_shape(a, b) && lengths(x) == lengths(y));
                require!(
                    fits,
                    "gives either {} or {}, but XLA needs one static shape",
                    self.describe(),
                    other.describe();
                    ONE_SHAPE
                );
                let may_be_longer = x.may_be_longer || y.may_be_longer;
                Self::List(List { length, may_be_longer, ..if x.buffer.is_some() { x } else { y } })
            }
            _ => {
                refuse!("gives either {} or {}, but XLA needs one static shape", self.describe(), other.describe(); ONE_SHAPE)
            }
        })
    }

    /// The values that change at run time, in a fixed order.
    fn parts(&mut self) -> impl Iterator<Item = &mut Value<'a>> {
        let parts = match self {
            Self::Tensor(value) => [Some(value), None, None],
            Self::List(List { buffer, inner_lengths, length, .. }) => [
                buffer.as_mut(),
                inner_lengths.as_mut(),
                if let Length::Dynamic(length) = length { Some(length) } else { None },
            ],
            _ => [None, None, None],
        };
        parts.into_iter().flatten()
    }

    /// An item of this form, with a value from `part` for each of its parts.
    pub fn filled(mut self, mut part: impl FnMut(&Shape) -> Value<'a>) -> Self {
        self.parts().for_each(|value| *value = part(value.shape()));
        self
    }

    /// The parts of this item in a form that can stand for it. What it lacks is zero.
    pub fn parts_in(self, form: Self, b: &'a Builder) -> Vec<Value<'a>> {
        let blank = |shape: &Shape| {
            if shape.element == Element::Token { b.after_all(&[]) } else { b.zeros(shape.element, &shape.dims) }
        };
        let mut item = match (self, form) {
            (Self::Tensor(_), Self::Tensor(_)) => self,
            (Self::List(own), Self::List(form)) => Self::List(List {
                buffer: form.buffer.map(|like| own.buffer.unwrap_or_else(|| blank(like.shape()))),
                inner_lengths: form.inner_lengths.map(|like| own.inner_lengths.unwrap_or_else(|| blank(like.shape()))),
                length: if let Length::Static(_) = form.length {
                    form.length
                } else {
                    Length::Dynamic(own.length.value(b))
                },
                ..form
            }),
            _ => form.filled(blank),
        };
        item.parts().map(|value| *value).collect()
    }
}
