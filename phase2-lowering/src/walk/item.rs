//! What a TensorFlow value is during the walk, and how it crosses the boundary of a branch or a loop.

use super::alternatives::Alternatives;
use super::failures::FailureId;
use super::state::CellId;
use super::{Pushed, Walk};
use crate::fault::{Result, refuse, require};
use hlo::{Builder, Dim, Element, Shape, Value};
use ir::Type;
use itertools::izip;

const ONE_SHAPE: &str = "pad the values to one shape, in every branch and iteration";

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Tensor(Value<'a>),
    /// Refers to a variable, a tensor array or a stack.
    Handle(CellId),
    List(List<'a>),
    /// An optional with a list for each branch that may have made it, or a list of such.
    Alternatives(Alternatives<'a>),
    /// Could not be lowered. That is an error only if a result or a side effect comes to depend on it.
    Failed(FailureId),
    /// A control edge, or the content of a cell that has not been set.
    Nothing,
}

/// A sequence of tensors of one shape, stacked in a buffer.
#[derive(Clone, Copy)]
pub struct List<'a> {
    /// `None` stands for zeros, until the elements' shape is known.
    pub buffer: Option<Value<'a>>,
    pub length: Length<'a>,
    /// For a list of lists, whose buffers are this one's rows: for each, its length and then its own `inner_lengths`.
    pub inner_lengths: Option<Value<'a>>,
    /// The rows of the buffer.
    pub slots: Dim,
    /// The most that a dynamic `length` can be, if the list grows freely.
    pub most: Dim,
    pub growth: Growth,
    /// Whether rows past the length may hold elements that were removed, in place of zeros.
    pub has_leftovers: bool,
    /// What is known of the elements; for a list of lists, of the innermost ones.
    pub pushed: Pushed<'a>,
    /// For a list of lists, what is known of their lengths.
    pub pushed_lengths: Pushed<'a>,
    /// Whether a write adds to the element, as in an array of gradients.
    pub accumulates: bool,
    /// Bit N says whether the lists N levels down are optionals; bit 0 is for this one.
    pub optional_levels: u64,
    /// Whether it was scattered into at positions known only at run time. TensorFlow extends a list to hold them, so
    /// `length` is then only the least that it may have.
    pub may_be_longer: bool,
    /// What is declared about the elements; the shape may be partial.
    pub element_type: Type<'a>,
    /// The elements' sizes, for when some are not numbers.
    pub element_dims: Option<&'a [Dim]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Growth {
    /// The buffer already has room for the most elements that the list may hold.
    Bounded,
    /// The buffer is enlarged as needed, which is only possible up to a bound known at compile time.
    Free,
}

#[derive(Clone, Copy)]
pub enum Length<'a> {
    /// The same in each iteration and branch, though not always a number.
    Static(Dim),
    Dynamic(Value<'a>),
}

impl<'a> Length<'a> {
    pub fn value(self, b: &'a Builder) -> Value<'a> {
        match self {
            Self::Static(length) => b.size(Element::S32, length),
            Self::Dynamic(length) => length,
        }
    }

    /// The length, if it is a number.
    pub fn as_static(self) -> Option<i64> {
        if let Self::Static(length) = self { length.number() } else { None }
    }

    pub(super) fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::Static(a), Self::Static(b)) => a == b,
            (Self::Dynamic(a), Self::Dynamic(b)) => a.id() == b.id(),
            _ => false,
        }
    }
}

impl List<'_> {
    pub fn greatest_length(self) -> Dim {
        match (self.length, self.growth) {
            (Length::Static(length), _) => length.bound().unwrap_or(self.slots),
            (Length::Dynamic(_), Growth::Free) => self.most,
            (Length::Dynamic(_), Growth::Bounded) => self.slots,
        }
    }

    /// The same list in a buffer of at least so many rows.
    pub fn with_room(self, slots: Dim) -> Self {
        let slots = slots.max(self.slots);
        if slots == self.slots {
            return self;
        }
        let [buffer, inner_lengths] = [self.buffer, self.inner_lengths]
            .map(|part| part.map(|rows| rows.pad_axis(rows.scalar_like(0), 0, 0, slots - self.slots)));
        Self { buffer, inner_lengths, slots, ..self }
    }

    /// Whether the same is known of both lists, whatever their buffers hold.
    pub(super) fn has_facts_of(self, other: Self) -> bool {
        self.length.is(other.length)
            && self.greatest_length() == other.greatest_length()
            && self.buffer.is_some() == other.buffer.is_some()
            && self.growth == other.growth
            && (self.may_be_longer, self.has_leftovers) == (other.may_be_longer, other.has_leftovers)
            && (self.pushed, self.pushed_lengths) == (other.pushed, other.pushed_lengths)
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
            Self::Alternatives(_) => "an optional from one of several branches".into(),
            Self::Failed(_) | Self::Nothing => "no value".into(),
        }
    }

    /// Whether both are the very same thing.
    pub fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::Tensor(a), Self::Tensor(b)) => a.is(b),
            (Self::Handle(a), Self::Handle(b)) => a == b,
            (Self::List(a), Self::List(b)) => {
                [a.buffer, a.inner_lengths].map(|part| part.map(Value::id))
                    == [b.buffer, b.inner_lengths].map(|part| part.map(Value::id))
                    && a.slots == b.slots
                    && a.has_facts_of(b)
            }
            (Self::Alternatives(a), Self::Alternatives(b)) => {
                a.items.len() == b.items.len() && a.items.iter().zip(b.items).all(|(a, b)| a.is(*b))
            }
            (Self::Failed(a), Self::Failed(b)) => a == b,
            (Self::Nothing, Self::Nothing) => true,
            _ => false,
        }
    }

    /// A *form* that can stand for either item. A form is an item whose values matter only for their shapes.
    pub fn common_form(self, other: Self, walk: &'a Walk<'a>) -> Result<Self> {
        let same_shape = |x: Value, y: Value| x.shape() == y.shape();
        Ok(match (self, other) {
            (Self::Nothing, Self::Tensor(y)) => Self::Tensor(common_tensor(y, y)),
            (Self::Failed(_), _) | (_, Self::Nothing) => self,
            (_, Self::Failed(_)) | (Self::Nothing, _) => other,
            (Self::Tensor(x), Self::Tensor(y)) if x.element() == y.element() && x.rank() == y.rank() => {
                Self::Tensor(common_tensor(x, y))
            }
            (Self::Handle(x), Self::Handle(y)) => {
                require!(x == y, "chooses between resources at run time, which XLA cannot do";
                    "read the variables first, and choose between their values");
                self
            }
            (Self::Alternatives(each), Self::List(_) | Self::Alternatives(_))
            | (Self::List(_), Self::Alternatives(each)) => {
                let common = |i| each.counterpart(self, i).common_form(each.counterpart(other, i), walk);
                each.with_items(walk, (0..each.items.len()).map(common).collect::<Result<_>>()?)
            }
            (Self::List(x), Self::List(y)) => {
                let length = match (x.length, y.length) {
                    (Length::Dynamic(_), _) => x.length,
                    _ if x.length.is(y.length) => x.length,
                    _ => Length::Dynamic(x.length.value(walk.b)),
                };
                let most = x.greatest_length().max(y.greatest_length());
                let (x, y) = (x.with_room(y.slots), y.with_room(x.slots));
                let lengths = |list: List<'a>| list.inner_lengths.map(Value::shape);
                let fits = x.buffer.zip(y.buffer).is_none_or(|(a, b)| same_shape(a, b) && lengths(x) == lengths(y));
                require!(
                    fits,
                    "gives either {} or {}, but XLA needs one static shape",
                    self.describe(),
                    other.describe();
                    ONE_SHAPE
                );
                Self::List(List {
                    length,
                    most,
                    growth: if x.growth == y.growth { x.growth } else { Growth::Free },
                    may_be_longer: x.may_be_longer || y.may_be_longer,
                    has_leftovers: x.has_leftovers || y.has_leftovers,
                    pushed: x.pushed.union(y.pushed),
                    pushed_lengths: x.pushed_lengths.union(y.pushed_lengths),
                    ..if x.buffer.is_some() { x } else { y }
                })
            }
            _ => {
                refuse!("gives either {} or {}, but XLA needs one static shape", self.describe(), other.describe();
                    ONE_SHAPE)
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
    pub fn filled(mut self, walk: &'a Walk<'a>, part: &mut dyn FnMut(&Shape) -> Value<'a>) -> Self {
        if let Self::Alternatives(each) = self {
            return each.with_items(walk, each.items.iter().map(|item| item.filled(walk, part)).collect());
        }
        for value in self.parts() {
            let stored = part(value.stored().shape());
            if !value.is_padded() {
                *value = stored;
                continue;
            }
            let given = |(&dim, &room): (&Dim, &Dim)| {
                if dim.is_pending() { part(&Shape::scalar(Element::S32)).as_size_up_to(room) } else { dim }
            };
            *value = stored.with_sizes(&izip!(value.dims(), value.stored().dims()).map(given).collect::<Vec<_>>());
        }
        self
    }

    /// The parts of this item in a form that can stand for it. What it lacks is zero.
    pub fn parts_in(self, form: Self, walk: &'a Walk<'a>) -> Vec<Value<'a>> {
        if let Self::Alternatives(each) = form {
            return each
                .items
                .iter()
                .enumerate()
                .flat_map(|(i, &form)| each.counterpart(self, i).parts_in(form, walk))
                .collect();
        }
        let b = walk.b;
        let mut blank = |shape: &Shape| {
            if shape.element == Element::Token { b.after_all(&[]) } else { b.zeros(shape.element, &shape.dims) }
        };
        let roomy = match (self, form) {
            (Self::List(own), Self::List(form)) => Self::List(own.with_room(form.slots)),
            _ => self,
        };
        let mut item = match (roomy, form) {
            (Self::Tensor(own), Self::Tensor(form)) => return tensor_parts(own, form),
            (_, Self::Tensor(form)) => {
                let sizes = form.dims().iter().filter(|dim| dim.is_pending()).map(|_| b.scalar(Element::S32, 0));
                return [blank(form.stored().shape())].into_iter().chain(sizes).collect();
            }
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
            _ => form.filled(walk, &mut blank),
        };
        item.parts().map(|value| *value).collect()
    }
}

/// A form for either of two tensors of one rank. Where their sizes differ, or are not known outside the region that
/// made them, it has a size that is given at run time.
fn common_tensor<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let b = x.builder();
    if x.is_static() && x.shape() == y.shape() {
        return x;
    }
    let size = |(&own, &other, &room, &other_room): (&Dim, &Dim, &Dim, &Dim)| {
        if own == other && b.can_read(own) { own } else { Dim::pending(b, room.max(other_room)) }
    };
    let dims: Vec<Dim> = izip!(x.dims(), y.dims(), x.stored().dims(), y.stored().dims()).map(size).collect();
    if dims == x.dims() { x } else { b.zeros(x.element(), &dims) }
}

/// A tensor as it is stored in a form, and then the sizes that the form leaves to run time.
fn tensor_parts<'a>(own: Value<'a>, form: Value<'a>) -> Vec<Value<'a>> {
    if own.shape() == form.shape() {
        return vec![own];
    }
    let pending = izip!(own.dims(), form.dims()).filter(|(_, dim)| dim.is_pending());
    let sizes =
        pending.map(|(&size, pending)| own.builder().size(Element::S32, size.min(pending.bound().unwrap_or(size))));
    [own.with_sizes(form.stored().dims())].into_iter().chain(sizes).collect()
}
