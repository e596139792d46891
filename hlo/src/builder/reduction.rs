//! Instructions that apply a scalar computation: reductions, windows and sorting.

use super::{Builder, Region, Value, check_axes, check_same_element, check_scalar_for};
use crate::error::ensure;
use crate::{Binary, Dim, Dims, Element, Error, Op, Padding, Result, Scalar, Shape, Window, other_axes};
use itertools::Itertools;

impl Window {
    /// How many places the window takes along an axis of size `dim`.
    pub fn positions(&self, dim: Dim) -> Result<Dim> {
        let positive = self.stride.min(self.dilation).min(self.base_dilation) > 0 && !self.size.known_le(-1);
        ensure!(positive, "a window's size, stride and dilation must be positive");
        let spread = |size: Dim, by: i64| size + (size - 1).max(0) * (by - 1);
        let padded = spread(dim, self.base_dilation) + self.low + self.high;
        let count = (padded - spread(self.size, self.dilation)) / self.stride + 1;
        Ok(match count.number() {
            Some(_) if padded.known_le(0) => Dim::ZERO,
            // With symbols, the program assumes that the count is not negative.
            None if !count.depends_on_data() => count,
            _ => count.max(0),
        })
    }

    /// Covers all of an axis up to each position, or from it on.
    fn running(size: Dim, reverse: bool) -> Self {
        let (low, high) = if reverse { (Dim::ZERO, size - 1) } else { (size - 1, Dim::ZERO) };
        Self { size, low, high, ..Self::UNIT }
    }

    pub(super) fn as_static(&self) -> Result<Window<i64>> {
        let Self { stride, base_dilation, dilation, .. } = *self;
        Ok(Window {
            size: self.size.as_static()?,
            low: self.low.as_static()?,
            high: self.high.as_static()?,
            stride,
            base_dilation,
            dilation,
        })
    }
}

impl Binary {
    /// The value that leaves a reduction unchanged.
    pub fn identity(self, element: Element) -> Scalar {
        match self {
            Self::Max => element.lowest(),
            Self::Min => element.highest(),
            Self::Mul => 1.into(),
            Self::And => (-1).into(),
            _ => 0.into(),
        }
    }
}

fn scalars(values: &[Value]) -> Vec<Shape> {
    values.iter().map(|value| Shape::scalar(value.element())).collect()
}

/// The values in one shape.
fn with_same_dims<'b>(values: &[Value<'b>]) -> Result<Vec<Value<'b>>> {
    let values = values.iter().map(|value| value.conformed(values[0].dims())).collect_vec();
    let same = values.iter().map(|value| value.dims()).all_equal_value().is_ok();
    ensure!(same, "expected tensors of one shape, found ({})", values.iter().map(|value| value.shape()).join(", "));
    Ok(values)
}

impl Builder {
    /// The computation that applies one binary op.
    pub fn combiner(&self, op: Binary, element: Element) -> Region<'_> {
        self.computation(&[element; 2], |x| vec![x[0].binary(op, x[1])])
    }

    /// Reduces several tensors together. `reducer` takes the accumulators, then the elements.
    pub fn reduce<'b>(
        &'b self,
        values: &[Value<'b>],
        initial: &[Value<'b>],
        axes: &[usize],
        reducer: Region<'b>,
    ) -> Vec<Value<'b>> {
        self.checked_many(values.len(), || {
            let mut values = with_same_dims(values)?;
            ensure!(values.len() == initial.len(), "a reduction needs one initial value per tensor");
            values.iter().zip(initial).try_for_each(|(&value, &initial)| check_scalar_for(initial, value))?;
            check_axes(axes, values[0].rank())?;
            reducer.check("reduction function", &[scalars(&values), scalars(&values)].concat(), &scalars(&values))?;
            let dims = values[0].dims_at(&other_axes(values[0].rank(), axes));
            if values[0].size() == 0 {
                return Ok(initial.iter().map(|value| value.broadcast_to(&dims)).collect());
            }
            let shapes = values.iter().map(|value| Shape::new(value.element(), &dims)).collect_vec();
            let op = Op::Reduce(axes.iter().copied().sorted().collect(), reducer.id);
            for (value, &initial) in values.iter_mut().zip(initial) {
                *value = value.masked(axes, initial);
            }
            values.extend(initial);
            self.push_many(op, &values, &shapes)
        })
    }

    /// Sorts several tensors together, stably. `less` takes a pair of elements from each in turn.
    pub fn sort<'b>(&'b self, values: &[Value<'b>], axis: usize, less: Region<'b>) -> Vec<Value<'b>> {
        self.checked_many(values.len(), || {
            let values = &with_same_dims(values)?;
            check_axes(&[axis], values[0].rank())?;
            let pairs = scalars(values).into_iter().flat_map(|shape| [shape.clone(), shape]).collect_vec();
            less.check("comparison function", &pairs, &[Shape::scalar(Element::Pred)])?;
            if values[0].size() == 0 {
                return Ok(values.to_vec());
            }
            if values[0].is_padded() {
                return Ok(self.sort_padded(values, axis, less));
            }
            self.push_many(Op::Sort(axis, less.id), values, &super::shapes_of(values))
        })
    }
}

impl<'b> Value<'b> {
    /// Combines the elements along `axes` by `op`, and drops those axes.
    pub fn reduce(self, op: Binary, axes: &[usize]) -> Self {
        if axes.is_empty() {
            return self;
        }
        let identity = self.scalar_like(op.identity(self.element()));
        self.b.reduce(&[self], &[identity], axes, self.b.combiner(op, self.element()))[0]
    }

    /// [`Value::reduce`] by `Max` or `Min`, where a NaN must reach the result by this path.
    pub fn reduce_extreme(self, op: Binary, axes: &[usize]) -> Self {
        let extreme = self.reduce(op, axes);
        if self.needs_nan_guard() { extreme.unless(self.is_nan().reduce_max(axes), f64::NAN) } else { extreme }
    }

    /// Adds along `axes`, and drops them.
    pub fn sum(self, axes: &[usize]) -> Self {
        self.reduce(Binary::Add, axes)
    }

    /// The greatest element along `axes`, which are dropped.
    pub fn reduce_max(self, axes: &[usize]) -> Self {
        self.reduce(Binary::Max, axes)
    }

    /// The least element along `axes`, which are dropped.
    pub fn reduce_min(self, axes: &[usize]) -> Self {
        self.reduce(Binary::Min, axes)
    }

    /// Every axis, in order.
    pub fn axes(self) -> Vec<usize> {
        (0..self.rank()).collect()
    }

    fn window_positions(self, window: &[Window]) -> Result<Dims> {
        ensure!(window.len() == self.rank(), "a window over {} needs {} dimensions", self.shape(), self.rank());
        ensure!(window.iter().all(|window| !window.size.known_le(0)), "a window cannot be empty");
        window.iter().zip(self.dims()).map(|(window, &dim)| window.positions(dim)).collect()
    }

    /// Combines the elements under each place of a window, starting from the scalar `initial`.
    pub fn reduce_window(self, initial: Self, window: &[Window], reducer: Region<'b>) -> Self {
        self.b.checked(|| {
            check_scalar_for(initial, self)?;
            reducer.check("reduction function", &scalars(&[self, self]), &scalars(&[self]))?;
            let dims = self.window_positions(window)?;
            if self.size() == 0 {
                return Ok(initial.broadcast_to(&dims));
            }
            if let Some((axis, reverse)) = self.open_scan(window)
                && let Some(op) = self.b.combiner_of(reducer.id)
            {
                return Ok(self.scan_from(axis, reverse, initial, &|x, y| x.binary(op, y)));
            }
            let mut window = window.to_vec();
            let x = self.with_plain_padding(initial, &self.axes(), &mut window);
            let op = Op::ReduceWindow(window.iter().map(Window::as_static).try_collect()?, reducer.id);
            Ok(self
                .b
                .push(op, &[x, initial], self.element(), &x.stored().window_positions(&window)?)?
                .with_sizes(&dims))
        })
    }

    /// Applies, and takes out of the windows along `axes`, the padding that an instruction's attributes cannot state:
    /// that which is no number, or whose place depends on data.
    pub(super) fn with_plain_padding(self, fill: Self, axes: &[usize], window: &mut [Window]) -> Self {
        let mut paddings = vec![Padding::default(); self.rank()];
        for (&axis, window) in axes.iter().zip(window) {
            if self.dim(axis).depends_on_data() || !window.low.is_static() || !window.high.is_static() {
                paddings[axis] = Padding { low: window.low, high: window.high, interior: window.base_dilation - 1 };
                *window = Window { low: Dim::ZERO, high: Dim::ZERO, base_dilation: 1, ..*window };
            }
        }
        if paddings.iter().all(|padding| *padding == Padding::default()) { self } else { self.pad(fill, &paddings) }
    }

    /// The axis and the direction, if the window gives running totals along an axis whose size is not a number.
    fn open_scan(self, window: &[Window]) -> Option<(usize, bool)> {
        let axis = window.iter().positions(|window| *window != Window::UNIT).exactly_one().ok()?;
        let size = self.dim(axis);
        let reverse = [false, true].into_iter().find(|&reverse| window[axis] == Window::running(size, reverse))?;
        if size.is_static() { None } else { Some((axis, reverse)) }
    }

    /// Running totals along an axis. `identity` must leave a total unchanged.
    pub fn scan(self, axis: usize, reverse: bool, identity: f64, combine: fn(Self, Self) -> Self) -> Self {
        if self.size() == 0 { self } else { self.scan_from(axis, reverse, self.scalar_like(identity), &combine) }
    }

    fn scan_from(self, axis: usize, reverse: bool, identity: Self, combine: &dyn Fn(Self, Self) -> Self) -> Self {
        let b = self.b;
        if self.is_padded() {
            let stored = self.masked(&[axis], identity).stored();
            return stored.scan_from(axis, reverse, identity, combine).with_sizes(self.dims());
        }
        let size = self.dim(axis);

        if size.is_static() {
            // XLA's backends recognise this window as a scan.

            let window = self.per_axis(axis, Window::running(size, reverse), |_| Window::UNIT);
            return self.reduce_window(
                identity,
                &window,
                b.computation(&[self.element(); 2], |p| vec![combine(p[0], p[1])]),
            );
        }
        // A window's size must be a number, so each step doubles how far the totals reach.
        let Window { low, high, .. } = Window::running(size + 1, reverse);
        let step = |[totals, reach]: [Self; 2]| {
            let padded = totals.pad_axis(identity, axis, low, high);
            let earlier = padded.dynamic_slice_axis(axis, if reverse { reach } else { size - reach }, size);
            [combine(earlier, totals), reach * 2]
        };
        b.while_loop([self, b.scalar(Element::S64, 1)], |[_, reach]| reach.lt(size), step)[0]
    }

    /// Reduces each window with one binary op, padding with its identity.
    pub fn pool(self, op: Binary, window: &[Window]) -> Self {
        self.reduce_window(self.scalar_like(op.identity(self.element())), window, self.b.combiner(op, self.element()))
    }

    /// Sends each element of `source` to the place that `select` picks in its window of this value.
    pub fn select_and_scatter(
        self,
        source: Self,
        initial: Self,
        window: &[Window],
        [select, scatter]: [Region<'b>; 2],
    ) -> Self {
        self.b.checked(|| {
            check_same_element(self, source)?;
            check_scalar_for(initial, self)?;
            select.check("selection function", &scalars(&[self, self]), &[Shape::scalar(Element::Pred)])?;
            scatter.check("scatter function", &scalars(&[self, self]), &scalars(&[self]))?;
            ensure!(
                window.iter().all(|axis| axis.dilation == 1 && axis.base_dilation == 1),
                "the window cannot dilate"
            );
            let dims = self.window_positions(window)?;
            let source = source.conformed(&dims);
            ensure!(
                dims.as_slice() == source.dims(),
                "expected one value per window, {dims:?}, found {}",
                source.shape()
            );
            if source.size() == 0 {
                return Ok(initial.broadcast_to(self.dims()));
            }
            let slides_over_data = |(dim, window): &(&Dim, &Window)| dim.depends_on_data() && **window != Window::UNIT;
            if let Some((&open, _)) = self.dims().iter().zip(window).find(slides_over_data) {
                return Err(Error::NeedsNumber(open));
            }
            let op = Op::SelectAndScatter(window.iter().map(Window::as_static).try_collect()?, [select.id, scatter.id]);
            self.b.push_interned(op, &[self, source, initial], self.shape_id())
        })
    }
}
