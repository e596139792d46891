//! Interprets the instructions that own regions.

use super::movement::undilate;
use super::{Evaluated, Evaluator, Obstacle, arithmetic};
use crate::program::RegionId;
use crate::shape::{for_each_index, offset};
use crate::{Extents, Id, Literal, Op, Scalar, TensorType, other_axes};
use itertools::{Itertools, izip};

/// Regions are run by recursion, also when one only captures the result of another.
const MAX_FRAMES: usize = 100;

impl Evaluator<'_> {
    pub(super) fn run_with_regions(
        &mut self,
        op: &Op,
        operands: &[Literal],
        shape: &TensorType,
    ) -> Evaluated<Vec<Literal>> {
        let Some(x) = operands.first() else { return Err(Obstacle::RunTimeData) };
        // Which element of the result each element of an operand is merged into.
        let mut merges: Vec<(usize, usize)> = vec![];
        match op {
            Op::Case(branches) => {
                let chosen = usize::try_from(x.get(0).int()).unwrap_or(usize::MAX).min(branches.len() - 1);
                self.call(branches[chosen], vec![])
            }
            Op::Reduce(axes, reducer) => {
                let kept = other_axes(x.dims().len(), axes);
                for_each_index(x.dims(), |i| {
                    merges.push((offset(&shape.dims, kept.iter().map(|&axis| i[axis])), merges.len()))
                });
                let (values, initial) = operands.split_at(operands.len() / 2);
                self.merge(*reducer, initial, values, &merges, &shape.dims)
            }
            Op::ReduceWindow(window, reducer) => {
                let sizes: Extents = window.iter().map(|axis| axis.size).collect();
                self.spend(sizes.iter().fold(shape.size(), |work, &size| work.saturating_mul(size)) as usize)?;
                for_each_index(&shape.dims, |i| {
                    for_each_index(&sizes, |j| {
                        let source = izip!(i, j, window, x.dims()).map(|(i, j, w, &dim)| {
                            undilate(i * w.stride + j * w.dilation - w.low, w.base_dilation, dim)
                        });
                        let source = source.collect::<Option<Extents>>().map(|source| offset(x.dims(), source));
                        merges.extend(source.map(|source| (offset(&shape.dims, i.iter().copied()), source)));
                    });
                });
                self.merge(*reducer, &operands[1..], &operands[..1], &merges, &shape.dims)
            }
            Op::Scatter(indexing, combine) => {
                let updates = &operands[2];
                let mut sizes = Extents::from_elem(1, shape.rank());
                for (axis, &own) in izip!(indexing.operand_window_axes(shape.rank()), &indexing.window_axes) {
                    sizes[axis] = updates.dims()[own];
                }
                for_each_index(updates.dims(), |i| {
                    let (start, within) = indexing.locate(shape.rank(), &operands[1], i);
                    if izip!(&start, &sizes, x.dims()).all(|(start, size, dim)| (0..=dim - size).contains(start)) {
                        let target = offset(x.dims(), izip!(start, within).map(|(start, within)| start + within));
                        merges.push((target, offset(updates.dims(), i.iter().copied())));
                    }
                });
                self.merge(*combine, &operands[..1], &operands[2..], &merges, &shape.dims)
            }
            Op::Sort(axis, less) => self.sort(operands, *axis, *less),
            _ => Err(Obstacle::RunTimeData),
        }
    }

    fn call(&mut self, region: RegionId, arguments: Vec<Literal>) -> Evaluated<Vec<Literal>> {
        let body = &self.graph.regions[region];
        self.run_region(region, body.parameters.iter().copied().zip(arguments), &body.results)
    }

    /// Computes some of a region's values from some of its parameters.
    pub(super) fn run_region(
        &mut self,
        region: RegionId,
        arguments: impl Iterator<Item = (Id, Literal)>,
        wanted: &[Id],
    ) -> Evaluated<Vec<Literal>> {
        self.spend(0)?;
        if self.frames.len() >= MAX_FRAMES {
            return Err(Obstacle::TooLarge);
        }
        self.frames.push((region, arguments.collect()));
        let results = wanted.iter().map(|&result| self.demand(result)).collect();
        self.frames.pop();
        results
    }

    fn call_on_scalars(&mut self, region: RegionId, arguments: &[Scalar]) -> Evaluated<Vec<Scalar>> {
        let body = &self.graph.regions[region];
        // Nearly every reducer is one binary op.
        if let [result] = body.results[..]
            && let (Op::Binary(op), element) = (&self.graph[result].op, self.shape(result).element)
            && self.graph[result].operands[..] == body.parameters[..]
        {
            let value = arithmetic::binary(*op, element, arguments[0], arguments[1]).ok_or(Obstacle::NotInterpreted)?;
            return Ok(vec![element.decode(&element.encode(value).to_le_bytes()[..element.bytes()])]);
        }
        let literals =
            izip!(&body.parameters, arguments).map(|(&id, &x)| Literal::from_scalars(self.shape(id).clone(), [x]));
        Ok(self.call(region, literals.collect())?.iter().map(|result| result.get(0)).collect())
    }

    /// Starting from `initial`, folds each `(target, source)` element of `values` into the result.
    fn merge(
        &mut self,
        region: RegionId,
        initial: &[Literal],
        values: &[Literal],
        merges: &[(usize, usize)],
        dims: &[i64],
    ) -> Evaluated<Vec<Literal>> {
        self.spend(merges.len())?;
        let size = dims.iter().product::<i64>() as usize;
        let mut totals = initial.iter().map(|start| (0..size).map(|i| start.get(i)).collect_vec()).collect_vec();
        for &(target, source) in merges {
            let arguments =
                totals.iter().map(|total| total[target]).chain(values.iter().map(|value| value.get(source)));
            let merged = self.call_on_scalars(region, &arguments.collect_vec())?;
            for (total, value) in izip!(&mut totals, merged) {
                total[target] = value;
            }
        }
        Ok(izip!(initial, totals)
            .map(|(like, total)| Literal::from_scalars(TensorType::new(like.element(), dims), total))
            .collect())
    }

    /// Binary insertion, which is stable and tolerates a comparison that is no order.
    fn sort(&mut self, operands: &[Literal], axis: usize, less: RegionId) -> Evaluated<Vec<Literal>> {
        let dims = operands[0].dims();
        let (length, stride) = (dims[axis] as usize, dims[axis + 1..].iter().product::<i64>() as usize);
        let mut sources = vec![0; operands[0].size()];
        for first in (0..sources.len()).filter(|position| (position / stride).is_multiple_of(length)) {
            let mut row: Vec<usize> = vec![];
            for position in (first..).step_by(stride).take(length) {
                let mut places = 0..row.len();
                while !places.is_empty() {
                    let middle = places.start.midpoint(places.end);
                    let pairs = operands.iter().flat_map(|x| [x.get(position), x.get(row[middle])]).collect_vec();
                    let before = self.call_on_scalars(less, &pairs)?[0].int() != 0;
                    places = if before { places.start..middle } else { middle + 1..places.end };
                }
                row.insert(places.start, position);
            }
            for (i, source) in row.into_iter().enumerate() {
                sources[first + i * stride] = source;
            }
        }
        Ok(operands.iter().map(|x| Literal::from_scalars(x.shape.clone(), sources.iter().map(|&i| x.get(i)))).collect())
    }
}
