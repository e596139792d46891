//! Instructions that apply a scalar computation: reductions, windows and sorting.

use super::{Builder, Region, Value, check_axes, check_same_element, check_scalar_for};
use crate::error::ensure;
use crate::{Binary, Dims, Element, Op, Result, Scalar, Shape, Window, other_axes};
use itertools::Itertools;

impl Window {
    /// How many places the window takes along an axis of size `dim`.
    pub(crate) fn positions(&self, dim: i64) -> Result<i64> {
        let positive = self.stride.min(self.dilation).min(self.base_dilation) > 0 && self.size >= 0;
        ensure!(positive, "a window's size, stride and dilation must be positive");
        let spread = |size: i64, by: i64| if size == 0 { 0 } else { (size - 1).saturating_mul(by).saturating_add(1) };
        let padded = spread(dim, self.base_dilation).saturating_add(self.low).saturating_add(self.high);
        let span = spread(self.size, self.dilation);
        Ok(if padded <= 0 || span > padded { 0 } else { (padded - span) / self.stride + 1 })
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

fn check_same_dims(values: &[Value]) -> Result<()> {
    let same = values.iter().map(|value| value.dims()).all_equal_value().is_ok();
    ensure!(same, "expected tensors of one shape, found ({})", values.iter().map(|value| value.shape()).join(", "));
    Ok(())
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
            check_same_dims(values)?;
            ensure!(values.len() == initial.len(), "a reduction needs one initial value per tensor");
            values.iter().zip(initial).try_for_each(|(&value, &initial)| check_scalar_for(initial, value))?;
            check_axes(axes, values[0].rank())?;
            reducer.check("reduction function", &[scalars(values), scalars(values)].concat(), &scalars(values))?;
            let dims = values[0].dims_at(&other_axes(values[0].rank(), axes));
            if values[0].size() == 0 {
                return Ok(initial.iter().map(|value| value.broadcast_to(&dims)).collect());
            }
            let shapes = values.iter().map(|value| Shape::new(value.element(), &dims)).collect_vec();
            let op = Op::Reduce(axes.iter().copied().sorted().collect(), reducer.id);
            self.push_many(op, &[values, initial].concat(), &shapes)
        })
    }

    /// Sorts several tensors together, stably. `less` takes a pair of elements from each in turn.
    pub fn sort<'b>(&'b self, values: &[Value<'b>], axis: usize, less: Region<'b>) -> Vec<Value<'b>> {
        self.checked_many(values.len(), || {
            check_same_dims(values)?;
            check_axes(&[axis], values[0].rank())?;
            let pairs = scalars(values).into_iter().flat_map(|shape| [shape.clone(), shape]).collect_vec();
            less.check("comparison function", &pairs, &[Shape::scalar(Element::Pred)])?;
            if values[0].size() == 0 {
                return Ok(values.to_vec());
            }
            self.push_many(Op::Sort(axis, less.id), values, &super::shapes_of(values))
        })
    }
}

impl<'b> Value<'b> {
    pub fn reduce(self, op: Binary, axes: &[usize]) -> Self {
        if axes.is_empty() {
            return self;
        }
        let identity = self.scalar_like(op.identity(self.element()));
        self.b.reduce(&[self], &[identity], axes, self.b.combiner(op, self.element()))[0]
    }

    pub fn sum(self, axes: &[usize]) -> Self {
        self.reduce(Binary::Add, axes)
    }

    pub fn reduce_max(self, axes: &[usize]) -> Self {
        self.reduce(Binary::Max, axes)
    }

    pub fn reduce_min(self, axes: &[usize]) -> Self {
        self.reduce(Binary::Min, axes)
    }

    /// Every axis, in order.
    pub fn axes(self) -> Vec<usize> {
        (0..self.rank()).collect()
    }

    fn window_positions(self, window: &[Window]) -> Result<Dims> {
        ensure!(window.len() == self.rank(), "a window over {} needs {} dimensions", self.shape(), self.rank());
        ensure!(window.iter().all(|window| window.size > 0), "a window cannot be empty");
        window.iter().zip(self.dims()).map(|(window, &dim)| window.positions(dim)).collect()
    }

    pub fn reduce_window(self, initial: Self, window: &[Window], reducer: Region<'b>) -> Self {
        self.b.checked(|| {
            check_scalar_for(initial, self)?;
            reducer.check("reduction function", &scalars(&[self, self]), &scalars(&[self]))?;
            let dims = self.window_positions(window)?;
            if self.size() == 0 {
                return Ok(initial.broadcast_to(&dims));
            }
            self.b.push(Op::ReduceWindow(window.to_vec(), reducer.id), &[self, initial], self.element(), &dims)
        })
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
            ensure!(
                dims.as_slice() == source.dims(),
                "expected one value per window, {dims:?}, found {}",
                source.shape()
            );
            if source.size() == 0 {
                return Ok(initial.broadcast_to(self.dims()));
            }
            let op = Op::SelectAndScatter(window.to_vec(), [select.id, scatter.id]);
            self.b.push_interned(op, &[self, source, initial], self.shape_id())
        })
    }
}
