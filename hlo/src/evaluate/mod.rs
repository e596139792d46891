//! Computes values at compile time by interpreting the instructions they depend on.

mod arithmetic;
mod convolution;
mod loops;
pub(crate) mod movement;
mod regions;

use crate::builder::Interned;
use crate::program::{Graph, RegionId};
use crate::{Dim, Dynamic, Id, Literal, Op, Origin, TensorType};
use elsa::FrozenVec;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::rc::Rc;

/// Bounds the work of one request, as a multiple of its limit on a tensor's elements.
const WORK_PER_ELEMENT: usize = 64;
/// What starting an instruction costs, in elements.
const WORK_PER_INSTRUCTION: usize = 64;
/// The work that a request may do even when the builder's budget is spent. It is plenty for shapes and axes.
pub const FREE_WORK: usize = 1 << 12;

/// What keeps a value from being known before the program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// A parameter of the program or of a loop, or something received or drawn at run time.
    RunTimeData,
    /// A size that is not a number.
    OpenSize(Dim),
    /// Computing it would take more elements or work than allowed.
    TooLarge,
    /// An instruction that is only ever run by XLA.
    NotInterpreted,
}

/// Why a value could not be computed.
#[derive(Clone, Debug)]
pub struct NotConstant {
    /// What evaluation met at the end of `chain`.
    pub obstacle: Obstacle,
    /// From the value asked for back to the obstacle.
    pub chain: Vec<(Id, Origin)>,
}

/// What earlier requests found, so that all requests together take linear time.
#[derive(Default)]
pub(crate) struct Known {
    values: FxHashMap<Id, Literal>,
    loop_slices: FxHashMap<Id, Rc<loops::Slice>>,
    blocked: FxHashMap<Id, Blocked>,
    pub budget: usize,
    pub work_done: usize,
}

impl Known {
    pub fn with_budget(budget: usize) -> Self {
        Self { budget, ..Self::default() }
    }
}

struct Blocked {
    obstacle: Obstacle,
    /// The operand that the obstacle lies behind, unless it is the value's own instruction.
    blamed: Option<Id>,
    /// A request with a higher limit than this may still succeed.
    max_elements: usize,
}

pub(crate) struct Evaluator<'a> {
    graph: &'a Graph,
    shapes: &'a FrozenVec<Box<Interned>>,
    known: &'a mut Known,
    /// The values of each region being run.
    frames: Vec<(RegionId, FxHashMap<Id, Literal>)>,
    max_elements: usize,
    work_left: usize,
}

type Evaluated<T> = Result<T, Obstacle>;

/// A chain longer than this keeps only its beginning.
const MAX_CHAIN: usize = 256;

impl<'a> Evaluator<'a> {
    pub fn new(
        graph: &'a Graph,
        shapes: &'a FrozenVec<Box<Interned>>,
        known: &'a mut Known,
        max_elements: usize,
    ) -> Self {
        let affordable = known.budget.saturating_sub(known.work_done).max(FREE_WORK);
        let work_left = max_elements.saturating_mul(WORK_PER_ELEMENT).min(affordable);
        Self { graph, shapes, known, frames: vec![], max_elements, work_left }
    }

    pub fn value(&mut self, id: Id) -> Result<Literal, NotConstant> {
        self.demand(id).map_err(|obstacle| {
            let chain = std::iter::successors(Some(id), |id| self.known.blocked.get(id)?.blamed);
            NotConstant { obstacle, chain: chain.take(MAX_CHAIN).map(|id| (id, self.graph[id].origin)).collect() }
        })
    }

    fn shape(&self, id: Id) -> &'a TensorType {
        &self.shapes[self.graph[id].shape as usize].ty
    }

    fn frame(&self, id: Id) -> Option<usize> {
        self.frames.iter().rposition(|&(region, ..)| region == self.graph[id].region as usize)
    }

    fn lookup(&self, id: Id) -> Option<Literal> {
        match (&self.graph[id].op, self.frame(id)) {
            (Op::Constant(data), _) => Some(Literal { shape: self.shape(id).clone(), data: data.clone() }),
            (_, Some(frame)) => self.frames[frame].1.get(&id).cloned(),
            (_, None) => self.known.values.get(&id).cloned(),
        }
    }

    fn spend(&mut self, elements: usize) -> Evaluated<()> {
        let work = elements.saturating_add(WORK_PER_INSTRUCTION);
        self.work_left = self.work_left.checked_sub(work).ok_or(Obstacle::TooLarge)?;
        self.known.work_done += work;
        Ok(())
    }

    /// Depth first with an explicit stack, since chains can be as long as the program.
    fn demand(&mut self, root: Id) -> Evaluated<Literal> {
        let graph = self.graph;
        let mut path: Vec<(Id, Vec<Literal>)> = vec![];
        let mut next = root;
        loop {
            match (self.lookup(next), path.last_mut()) {
                (Some(literal), None) => return Ok(literal),
                (Some(literal), Some((_, operands))) => operands.push(literal),
                (None, _) => match self
                    .known
                    .blocked
                    .get(&next)
                    .filter(|blocked| self.max_elements <= blocked.max_elements && self.frame(next).is_none())
                {
                    Some(&Blocked { obstacle, .. }) => return Err(self.block(&path, Some(next), obstacle)),
                    None => path.push((next, vec![])),
                },
            }
            let (id, operands) = &path[path.len() - 1];
            let needed = self.needed_operands(*id);
            if let Some(&operand) = needed.get(operands.len()) {
                next = operand;
                continue;
            }
            let results = self.run(*id, operands).map_err(|obstacle| self.block(&path, None, obstacle))?;
            next = *id;
            let values = self.frame(next).map_or(&mut self.known.values, |frame| &mut self.frames[frame].1);
            values.extend(graph.results(next).zip(results));
            path.pop();
        }
    }

    /// A loop's result needs only the part of the state that it and the condition depend on.
    fn needed_operands(&mut self, id: Id) -> Cow<'a, [Id]> {
        match self.loop_slice(id) {
            Some(slice) => slice.slots.iter().map(|&slot| self.graph[slice.owner].operands[slot]).collect(),
            None if self.size_read_by(id).is_some() => Cow::Borrowed(&[]),
            None => Cow::Borrowed(&self.graph[id].operands),
        }
    }

    fn size_read_by(&self, id: Id) -> Option<Dim> {
        let Op::Dynamic(op) = &self.graph[id].op else { return None };
        let Dynamic::SizeOf(axis) = **op else { return None };
        Some(self.shapes[self.graph[self.graph[id].operands[0]].shape as usize].shape.dims[axis])
    }

    fn block(&mut self, path: &[(Id, Vec<Literal>)], mut blamed: Option<Id>, obstacle: Obstacle) -> Obstacle {
        for &(id, _) in path.iter().rev() {
            if self.frame(id).is_none() {
                let max_elements = if obstacle == Obstacle::TooLarge { self.max_elements } else { usize::MAX };
                self.known.blocked.insert(id, Blocked { obstacle, blamed, max_elements });
            }
            blamed = Some(id);
        }
        obstacle
    }

    fn run(&mut self, id: Id, operands: &[Literal]) -> Evaluated<Vec<Literal>> {
        if let Some(slice) = self.loop_slice(id) {
            return Ok(vec![self.run_loop(&slice, operands)?]);
        }
        let (op, shape) = (&self.graph[id].op, self.shape(id));
        match op {
            Op::Dynamic(_) => return Err(self.size_read_by(id).map_or(Obstacle::NotInterpreted, Obstacle::OpenSize)),
            Op::Convert if !shape.is_valid() => return Err(Obstacle::NotInterpreted),
            Op::ExtraResult => return self.lookup(id).map(|result| vec![result]).ok_or(Obstacle::NotInterpreted),
            Op::Reshape => return Ok(vec![Literal { shape: shape.clone(), data: operands[0].data.clone() }]),
            Op::OptimizationBarrier => return Ok(operands.to_vec()),
            Op::CustomCall(call) if call.target == "Sharding" && operands.len() == 1 && operands[0].shape == *shape => {
                return Ok(operands.to_vec());
            }
            Op::Convolution(conv) if !convolution::applies(conv, shape) => return Err(Obstacle::NotInterpreted),
            Op::Cholesky | Op::TriangularSolve(_) | Op::Fft(..) | Op::SelectAndScatter(..) => {
                return Err(Obstacle::NotInterpreted);
            }
            Op::ReducePrecision { .. } | Op::RngBitGenerator(_) => return Err(Obstacle::NotInterpreted),
            Op::Parameter | Op::Rng(_) | Op::ReplicaId | Op::PartitionId | Op::AfterAll | Op::CustomCall(_) => {
                return Err(Obstacle::RunTimeData);
            }
            _ => {}
        }
        let is_elementwise = matches!(op, Op::Unary(_) | Op::Binary(_) | Op::Compare(..) | Op::Select | Op::Convert);
        let size = if is_elementwise && operands.iter().all(Literal::is_splat) { 1 } else { shape.size() as usize };
        if size > self.max_elements {
            return Err(Obstacle::TooLarge);
        }
        self.spend(size)?;
        if let Some(moved) = movement::run(op, operands, shape) {
            return Ok(vec![moved]);
        }
        if !shape.element.has_scalars() || operands.iter().any(|operand| !operand.element().has_scalars()) {
            return Err(Obstacle::NotInterpreted);
        }
        if is_elementwise {
            return Ok(vec![arithmetic::elementwise(op, operands, shape, size)?]);
        }
        if operands.iter().any(|operand| operand.size() > self.max_elements) {
            return Err(Obstacle::TooLarge);
        }
        match op {
            Op::Dot(dot) => {
                let depth: i64 = dot.contracting[0].iter().map(|&axis| operands[0].dims()[axis]).product();
                self.spend(size.saturating_mul(depth as usize))?;
                Ok(vec![arithmetic::dot(dot, operands, shape)])
            }
            Op::Convolution(conv) => {
                let depth: i64 = convolution::summed_dims(conv, &operands[1]).iter().product();
                self.spend(size.saturating_mul(depth as usize))?;
                Ok(vec![convolution::run(conv, &operands[0], &operands[1], shape)])
            }
            _ => self.run_with_regions(op, operands, shape),
        }
    }
}
