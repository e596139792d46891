//! What tensor lists, tensor arrays and stacks have in common: a [`List`] of tensors in one buffer.
//!
//! A position known at compile time is checked. One known only at run time is clamped, since XLA cannot fail.

use super::gather_scatter::scatter_rows;
use super::prelude::*;
use crate::types::{element_of, fits, partial_shape};
use crate::walk::{Growth, Interval, Length, List, Pushed};
use ir::Type;
use tf_dialect::types::refine;
use tf_dialect::{DType, TfType};

pub const FIXED_SIZE: &str = "give the list a fixed size, as with tf.TensorArray(size=N, dynamic_size=False)";

impl<'a> List<'a> {
    /// `length` elements of zeros.
    pub fn zeros(length: Dim, element_type: Type<'a>) -> Self {
        // A length that depends on data is a value like any other.
        let slots = length.bound().unwrap_or(length);
        Self {
            element_dims: None,
            buffer: None,
            inner_lengths: None,
            length: Length::Static(length),
            slots,
            most: slots,
            growth: Growth::Free,
            has_leftovers: false,
            pushed: Pushed::Anything,
            pushed_lengths: Pushed::Nothing,
            element_type,
            accumulates: false,
            optional_levels: 0,
            may_be_longer: false,
        }
    }

    /// No elements, and room for `maximum` if there is one.
    pub fn empty(maximum: Option<Dim>, element_type: Type<'a>) -> Self {
        let growth = if maximum.is_some() { Growth::Bounded } else { Growth::Free };
        Self {
            slots: maximum.unwrap_or_default(),
            growth,
            pushed: Pushed::Nothing,
            ..Self::zeros(Dim::ZERO, element_type)
        }
    }

    pub fn of_rows(rows: Value<'a>, element_type: Type<'a>) -> Result<Self> {
        require!(rows.rank() > 0, "cannot make a list of the rows of a scalar");
        let buffer = whole_rows(rows);
        Ok(Self {
            buffer: Some(buffer),
            ..Self::zeros(rows.dim(0), element_type).holding(&rows.dims()[1..], rows.element())?
        })
    }

    /// Adds to what is known about the elements, unless it contradicts that.
    pub fn hinted(self, hint: Type<'a>) -> Self {
        Self { element_type: refine(self.element_type, hint).unwrap_or(self.element_type), ..self }
    }

    /// The list once it is known to hold elements of this type.
    fn holding(self, dims: &'a [Dim], element: Element) -> Result<Self> {
        let shape = Shape::new(element, dims);
        let is_same = self.buffer.map_or_else(
            || fits(&shape, self.element_type),
            |buffer| buffer.dims()[1..] == *dims && buffer.element() == element,
        );
        require!(is_same, "puts a {shape} in a list of {}, but XLA needs all elements of one type", self.known_type();
            "pad the elements to one shape");
        Ok(Self { element_type: self.element_type.with_shape(&partial_shape(dims)), element_dims: Some(dims), ..self })
    }

    pub fn known_type(self) -> Type<'a> {
        self.buffer
            .map_or(self.element_type, |buffer| self.element_type.with_shape(&partial_shape(&buffer.dims()[1..])))
    }

    fn storage(self, op: Node<'a>) -> Result<Value<'a>> {
        if let Some(buffer) = self.buffer {
            return Ok(buffer);
        }
        let Some(dims) = self.element_type.static_shape().map(Size::dims).or(self.element_dims.map(Size::dims)) else {
            refuse!(
                "reads a list of {} before anything gives its elements a static shape",
                self.element_type;
                "set `element_shape`"
            )
        };
        Ok(op.b.zeros(element_of(self.element_type.dtype())?, &[&[self.slots], &*dims].concat()))
    }

    fn with_buffer(self, op: Node<'a>, buffer: Value<'a>) -> Result<Self> {
        // A placeholder for an error may be a scalar, and every buffer must have rows.
        op.b.take_error()?;
        Ok(Self { buffer: Some(buffer), pushed: Pushed::Anything, ..self })
    }

    pub fn exact_length(self) -> Result<Length<'a>> {
        require!(
            !self.may_be_longer,
            "needs the length of a list that a scatter may have extended, to positions known only at run time";
            FIXED_SIZE
        );
        Ok(self.length)
    }

    /// The length as a tensor.
    pub fn size(self, op: Node<'a>) -> Result<Value<'a>> {
        let length = self.exact_length()?;
        if let Length::Dynamic(length) = length {
            op.walk.assume(length, Interval::up_to(self.greatest_length()));
        }
        Ok(length.value(op.b))
    }

    /// The length as a size, which may depend on data.
    pub fn count(self, op: Node<'a>) -> Result<Dim> {
        self.exact_length()?;
        self.static_length().or_else(|_| {
            op.walk.defer_size();
            Ok(self.length.value(op.b).clamp(0, self.slots).as_size_up_to(self.greatest_length().min(self.slots)))
        })
    }

    pub fn static_length(self) -> Result<Dim> {
        /// Enough to count some hundred thousand iterations.
        const EFFORT: usize = 1 << 20;
        let known = match self.exact_length()? {
            Length::Static(length) => Some(length),
            Length::Dynamic(length) => length.evaluate(EFFORT).ok().map(|length| Dim::from(length.get(0).int() as i64)),
        };
        let Some(length) = known else {
            refuse!("needs a list's length at compile time, but it depends on data";
                "reserve the list at a fixed length")
        };
        Ok(length)
    }

    /// The list cut, or extended with zeros, to a length.
    pub fn resized(self, op: Node<'a>, length: Dim) -> Result<Self> {
        require!( self.growth == Growth::Free || op.b.at_most(length, self.slots),
            "needs {length} elements in a list that has room for {}",
            self.slots;
            "give the list a larger maximum size"
        );
        let (kept, slots) = (self.static_length()?.min(length), self.slots.max(length.bound().unwrap_or(length)));
        let resize = |buffer: Value<'a>| {
            buffer.slice_axis(0, Span::new(0, kept)).pad_axis(buffer.scalar_like(0), 0, 0, slots - kept)
        };
        let buffer = if kept == length { self.buffer } else { self.buffer.map(resize) };
        let has_leftovers = kept == length && (self.has_leftovers || !length.known_ge(self.greatest_length()));
        Ok(Self { buffer, length: Length::Static(length), slots, has_leftovers, pushed: Pushed::Anything, ..self })
    }

    /// [`resized`](Self::resized), to a length that may be known only at run time.
    pub fn resized_to(self, op: Node<'a>, length: Value<'a>) -> Result<Self> {
        let Some(most) = op.walk.bound(length) else {
            refuse!("resizes a list to a length that has no bound at compile time"; FIXED_SIZE)
        };
        Ok(Self { has_leftovers: true, ..self.with_length(op, length.max(0), most)? })
    }

    /// The list with a length of at most `most`. Any new elements are zeros.
    fn with_length(self, op: Node<'a>, length: Value<'a>, most: Dim) -> Result<Self> {
        require!(self.inner_lengths.is_none(), "resizes a list of lists at run time"; FIXED_SIZE);
        let old_length = self.exact_length()?.value(op.b);
        let buffer = match self.buffer {
            Some(rows) if self.has_leftovers => {
                Some(op.b.iota(S32, rows.dims(), 0).lt(old_length).select(rows, rows.full_like(0)))
            }
            buffer => buffer,
        };
        let length = Length::Dynamic(length);
        Ok(Self { buffer, length, most, has_leftovers: false, pushed: Pushed::Anything, ..self }.with_room(most))
    }

    /// The list made long enough for a position, where that or the length is known only at run time.
    fn extended_to(self, op: Node<'a>, position: Value<'a>) -> Result<Self> {
        let Some(last) = op.walk.bound(position) else {
            refuse!(
                "may extend a list by a position known only at run time, which has no bound";
                "write at a loop's counter and give the loop `maximum_iterations`, give the list a fixed size, or off the TPU give its greatest length with --max-size" )
        };
        if matches!(self.length, Length::Static(length) if length.known_ge(last + 1)) {
            return Ok(self);
        }
        let length = self.length.value(op.b).max(position.convert(S32) + 1);
        self.with_length(op, length, self.greatest_length().max(last + 1))
    }

    /// Checks the positions that are constant. If `may_extend`, makes the list long enough for them instead.
    fn reaching(self, op: Node<'a>, positions: Value<'a>, may_extend: bool) -> Result<Self> {
        let known = op.try_constant(positions);
        let is_static = known.is_some() && matches!(self.length, Length::Static(_));
        if may_extend && !is_static && positions.rank() == 0 {
            return self.extended_to(op, positions);
        }
        let Some(known) = known else {
            require!(!may_extend, "may extend a list by a position known only at run time"; FIXED_SIZE);
            return Ok(self);
        };
        let length = match self.length {
            Length::Static(length) => length,
            Length::Dynamic(_) if may_extend => self.static_length()?,
            Length::Dynamic(_) => self.slots,
        };
        match known.ints().into_iter().minmax().into_option() {
            Some((0.., last)) if !length.known_ge(last + 1) && may_extend => self.resized(op, length.max(last + 1)),
            Some((first, last)) if first < 0 || length.known_le(last) => {
                // The position may be inside a list that has been extended.
                self.exact_length()?;
                let position = if first < 0 { first } else { last };
                op.always_fails(format_args!("it uses position {position} of a list of {length} elements"))?;
                Ok(self)
            }
            _ => Ok(self),
        }
    }

    pub fn get(self, op: Node<'a>, position: Value<'a>) -> Result<Value<'a>> {
        Ok(row(self.reaching(op, position, false)?.storage(op)?, position))
    }

    pub fn gather(self, op: Node<'a>, positions: Value<'a>) -> Result<Value<'a>> {
        let storage = self.reaching(op, positions, false)?.storage(op)?;
        Ok(if is_prefix(op, positions) && positions.size().known_le(self.slots) {
            storage.slice_axis(0, Span::new(0, positions.size()))
        } else {
            storage.take(positions, 0, 0)
        })
    }

    pub fn set(self, op: Node<'a>, position: Value<'a>, value: Value<'a>, may_extend: bool) -> Result<Self> {
        let value = self.buffer.map_or(value, |buffer| value.conformed(&buffer.dims()[1..]));
        let list = self.reaching(op, position, may_extend)?.holding(value.dims(), value.element())?;
        let storage = list.storage(op)?;
        if list.slots == 0 {
            // Only a loop that never runs can get here with a valid program.
            return list.with_buffer(op, storage);
        }
        let value = if list.accumulates { value + row(storage, position) } else { value };
        list.with_buffer(op, storage.dynamic_update_axis(0, position, value.expand(&[0])))
    }

    pub fn scatter(self, op: Node<'a>, positions: Value<'a>, rows: Value<'a>, may_extend: bool) -> Result<Self> {
        require!(
            rows.rank() > 0 && op.b.all_equal(positions.dims(), &[rows.dim(0)]),
            "needs one position for each row of a {}",
            rows.shape()
        );
        let list = self.reaching(op, positions, may_extend)?.holding(&rows.dims()[1..], rows.element())?;
        if rows.dim(0) == list.slots && !list.accumulates && is_prefix(op, positions) {
            return list.with_buffer(op, rows);
        }
        list.with_buffer(op, scatter_rows(list.storage(op)?, positions, rows, list.accumulates.then_some(Binary::Add))?)
    }

    pub fn push(self, op: Node<'a>, value: Value<'a>) -> Result<Self> {
        let longer = match self.exact_length()? {
            Length::Static(length) if self.slots.known_ge(length + 1) => {
                Self { length: Length::Static(length + 1), ..self }
            }
            Length::Static(length) => self.resized(op, length + 1)?,
            Length::Dynamic(length) if self.growth == Growth::Bounded => {
                Self { length: Length::Dynamic(length + 1), ..self }
            }
            Length::Dynamic(length) => {
                if op.walk.options.max_size().is_some() {
                    op.walk.check_bound(length.le(self.most));
                }
                Self { length: Length::Dynamic(length + 1), most: self.most + 1, ..self }.with_room(self.most + 1)
            }
        };
        let pushed = self.pushed.union(Pushed::of(op.walk, value));
        Ok(Self { pushed, ..longer.set(op, self.length.value(op.b), value, false)? })
    }

    pub fn pop(self, op: Node<'a>) -> Result<(Self, Value<'a>)> {
        let (rest, last) = self.pop_row(op)?;
        Ok((rest, self.pushed.recall(op.walk, last)))
    }

    fn pop_row(self, op: Node<'a>) -> Result<(Self, Value<'a>)> {
        let length = match self.exact_length()? {
            Length::Static(Dim::ZERO) => {
                op.always_fails("it takes from an empty list")?;
                Length::Static(Dim::ZERO)
            }
            Length::Static(length) => Length::Static(length - 1),
            Length::Dynamic(length) => Length::Dynamic(length - 1),
        };
        Ok((
            Self { length, most: (self.most - 1).max(0), has_leftovers: true, ..self },
            row(self.storage(op)?, length.value(op.b)),
        ))
    }

    /// Pushes a list, as the gradient of a loop does for a loop inside it.
    pub fn push_list(self, op: Node<'a>, inner: Self) -> Result<Self> {
        require!(self.buffer.is_none() || self.inner_lengths.is_some(), "puts a list in a list of tensors");
        // Nothing says what an optional that is never filled might have held.
        let is_blank = inner.is_optional() && inner.buffer.is_none();
        let inner = if is_blank {
            Self { element_type: DType::F32.tensor(self.element_type.cx(), &[0]), ..inner }
        } else {
            inner
        };
        let (rows, own_length) = (inner.storage(op)?, inner.length.value(op.b));
        let lengths = [own_length].into_iter().chain(inner.inner_lengths).map(Value::flatten).collect_vec();
        let all_lengths =
            Self { buffer: self.inner_lengths, element_type: DType::I32.unranked(self.element_type.cx()), ..self };
        let inner_lengths = all_lengths.push(op, op.b.concatenate(&lengths, 0))?.buffer;
        Ok(Self {
            inner_lengths,
            optional_levels: self.optional_levels | inner.optional_levels << 1,
            pushed: self.pushed.union(inner.pushed),
            pushed_lengths: self.pushed_lengths.union(Pushed::Integers(match inner.length.as_static() {
                Some(length) => Interval::new(length, length),
                None => Interval::up_to(inner.greatest_length()),
            })),
            ..Self { element_type: inner.element_type.with_shape(&partial_shape(rows.dims())), ..self }
                .push(op, rows)?
        })
    }

    /// Pops from a list of lists.
    pub fn pop_list(self, op: Node<'a>, inner_lengths: Value<'a>) -> Result<(Self, Self)> {
        let (rest, rows) = self.pop_row(op)?;
        let (lengths, slots) = (row(inner_lengths, rest.length.value(op.b)), rows.dim(0));
        let deeper = lengths.slice_axis(0, Span::new(1, lengths.size()));
        let inner = Self {
            length: match self.pushed_lengths {
                Pushed::Integers(Interval { least, most }) if least == most => Length::Static(Dim::from(most as i64)),
                _ => Length::Dynamic(lengths.at(0, 0)),
            },
            optional_levels: self.optional_levels >> 1,
            pushed: self.pushed,
            pushed_lengths: Pushed::Anything,
            has_leftovers: true,
            inner_lengths: (deeper.size() != 0).then(|| deeper.reshape(&[slots, deeper.size() / slots.max(1)])),
            ..Self::of_rows(rows, self.element_type.dtype().unranked(self.element_type.cx()))?
        };
        Ok((rest, inner))
    }

    pub fn stacked(self, op: Node<'a>) -> Result<Value<'a>> {
        Ok(self.storage(op)?.slice_axis(0, Span::new(0, self.count(op)?)))
    }

    /// The elements joined along their first axis, and the size of each along it.
    pub fn concatenated(self, op: Node<'a>) -> Result<Vec<Value<'a>>> {
        let stacked = self.stacked(op)?;
        let &[count, rows, ref rest @ ..] = stacked.dims() else { refuse!("cannot concatenate scalars") };
        let joined = stacked.reshape(&[&[count * rows], rest].concat());
        let sizes = match rows.number() {
            Some(rows) => op.b.full(S64, &[count], rows),
            None => op.b.size(S64, rows).broadcast_to(&[count]),
        };
        Ok(vec![joined, sizes])
    }
}

/// A buffer for the rows, with zeros after them if their number depends on data.
fn whole_rows(rows: Value) -> Value {
    if rows.dim(0).depends_on_data() {
        rows.padded_with(rows.scalar_like(0)).with_sizes(&rows.dims_with(0, rows.stored().dim(0)))
    } else {
        rows
    }
}

fn row<'a>(storage: Value<'a>, position: Value<'a>) -> Value<'a> {
    let may_be_empty = !storage.dim(0).known_ge(1);
    storage
        .pad_axis(storage.scalar_like(0), 0, 0, i64::from(may_be_empty))
        .dynamic_slice_axis(0, position, 1)
        .squeeze(&[0])
}

/// Whether the positions are 0, 1, 2, ...
fn is_prefix<'a>(op: Node<'a>, positions: Value<'a>) -> bool {
    positions.rank() == 1
        && op.try_constant(positions).is_some_and(|known| known.ints().into_iter().eq(0..known.size() as i64))
}

/// The operand that limits a new list or stack. One known only at run time is no use, and counts as none.
pub fn maximum_size(op: Node, index: usize) -> Result<Option<Dim>> {
    let maximum = op.scalar(index)?;
    let known = match op.try_constant(maximum) {
        Some(known) => Some(Dim::from(known.get(0).int() as i64)),
        None => maximum.known_sizes().and_then(|sizes| sizes[0].bound()),
    };
    Ok(known.filter(|maximum| maximum.known_ge(0)))
}

/// Cuts `x` along its first axis into pieces of the sizes in an operand, which become the rows of the result.
pub fn split_evenly<'a>(op: Node<'a>, x: Value<'a>, sizes: usize) -> Result<Value<'a>> {
    let sizes = op.sizes(sizes)?;
    require!(sizes.iter().all_equal(), "splits into the sizes {sizes:?}, but XLA needs all elements of one shape";
        "pad the pieces to one size");
    let Some(rest) = x.dims().get(1..) else { refuse!("cannot split a scalar") };
    Ok(x.reshape(&[&dims![sizes.len() as i64, sizes.first().copied().unwrap_or_default()], rest].concat()))
}
