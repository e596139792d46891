//! The builder: storage and constants. The sibling modules add the instructions, each with its type rule.

mod annotations;
mod communication;
mod contraction;
mod elementwise;
mod indexing;
mod inspection;
mod movement;
mod reduction;
mod regions;

pub use annotations::Mark;
pub use elementwise::Operand;
pub use inspection::Definition;
pub use regions::Region;

use crate::error::ensure;
use crate::evaluate::{Evaluator, Known};
use crate::program::{Body, Graph, Instruction, MAIN, RegionId};
use crate::{Element, Error, Id, Interface, Literal, NotConstant, Op, Origin, Program, Result, Scalar, Shape};
use bytes::Bytes;
use elsa::FrozenVec;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};

/// Constants up to this many bytes are shared by content and copied into the regions that read them.
const SMALL_CONSTANT: usize = 256;

#[derive(PartialEq, Eq, Hash)]
enum Content {
    Small(SmallVec<[u8; 16]>),
    /// Large constants are never read, so that mapped weights stay on disk.
    AtAddress(usize),
}

pub struct Builder {
    graph: RefCell<Graph>,
    shapes: FrozenVec<Box<Shape>>,
    shape_ids: RefCell<FxHashMap<Shape, u32>>,
    constants: RefCell<FxHashMap<(RegionId, u32, Content), Id>>,
    known: RefCell<Known>,
    region: Cell<RegionId>,
    origin: Cell<Origin>,
    channels: Cell<i64>,
    error: RefCell<Option<Error>>,
}

/// A tensor in a program under construction.
#[derive(Clone, Copy)]
pub struct Value<'b> {
    b: &'b Builder,
    id: Id,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    pub fn new() -> Self {
        let graph = Graph { regions: vec![Body::default()], origins: vec![("", 0)], ..Graph::default() };
        Self {
            graph: graph.into(),
            shapes: FrozenVec::new(),
            shape_ids: RefCell::default(),
            constants: RefCell::default(),
            known: Known::with_budget(usize::MAX).into(),
            region: MAIN.into(),
            origin: Cell::default(),
            channels: 0.into(),
            error: None.into(),
        }
    }

    /// Limits the work of all calls of [`Value::evaluate`] together, in elements computed. Once it is spent, each
    /// call may still do [`FREE_WORK`](crate::FREE_WORK).
    pub fn with_budget(self, work: usize) -> Self {
        self.known.borrow_mut().budget = work;
        self
    }

    /// The work that evaluation has done so far.
    pub fn work_done(&self) -> usize {
        self.known.borrow().work_done
    }

    /// Ends the program, keeping only what the results and the side effects need.
    pub fn finish(self, results: &[Id], interface: Interface) -> Result<Program> {
        self.take_error()?;
        let mut graph = self.graph.into_inner();
        graph.regions[MAIN].results = results.to_vec();
        graph.drop_dead_instructions();
        let shapes = self.shapes.into_vec().into_iter().map(|shape| *shape).collect();
        let program = Program { graph, shapes, interface };
        let results = program.result_shapes().collect_vec();
        for (i, (port, shape)) in program.interface.parameters.iter().zip(program.parameter_shapes()).enumerate() {
            if let Some(result) = port.aliased_result {
                let fits = results.get(result) == Some(&shape);
                ensure!(fits, "parameter {i} is aliased to result {result}, which is not a {shape}");
            }
        }
        Ok(program)
    }

    /// Returns the first error since the last call, if any. Values made since that error are meaningless.
    pub fn take_error(&self) -> Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    /// Attributes the instructions that follow to a new source node.
    pub fn begin_node(&self, kind: &'static str, name: &str) -> Origin {
        let graph = &mut *self.graph.borrow_mut();
        graph.names.push_str(name);
        graph.origins.push((kind, graph.names.len()));
        self.origin.set(Origin(graph.origins.len() as u32 - 1));
        self.origin.get()
    }

    pub fn resume_node(&self, origin: Origin) {
        self.origin.set(origin);
    }

    /// Adds a parameter to the region being built.
    pub fn parameter(&self, shape: &Shape) -> Value<'_> {
        self.checked(|| {
            let shape = self.intern(shape)?;
            let graph = &mut *self.graph.borrow_mut();
            let id = self.store(graph, Op::Parameter, SmallVec::new(), shape, 1);
            graph.regions[self.region.get()].parameters.push(id);
            Ok(self.value(id))
        })
    }

    pub fn constant(&self, literal: &Literal) -> Value<'_> {
        self.checked(|| Ok(self.stored_constant(self.intern(&literal.shape)?, &literal.data, || literal.data.clone())))
    }

    /// A tensor filled with one number.
    pub fn full(&self, element: Element, dims: &[i64], value: impl Into<Scalar>) -> Value<'_> {
        let value = value.into();
        self.checked(|| {
            ensure!(element != Element::Token, "a token holds no numbers");
            if !element.has_scalars() {
                return Ok(self.full(Element::F32, dims, value).convert(element));
            }
            let bytes = &element.encode(value).to_le_bytes()[..element.bytes()];
            Ok(self.stored_constant(self.intern(&Shape::new(element, dims))?, bytes, || Bytes::copy_from_slice(bytes)))
        })
    }

    pub fn scalar(&self, element: Element, value: impl Into<Scalar>) -> Value<'_> {
        self.full(element, &[], value)
    }

    pub fn zeros(&self, element: Element, dims: &[i64]) -> Value<'_> {
        self.full(element, dims, 0)
    }

    /// A constant of rank one.
    pub fn vector<T: Into<Scalar> + Copy>(&self, element: Element, values: &[T]) -> Value<'_> {
        let stored = if element.has_scalars() { element } else { Element::F32 };
        let shape = Shape::new(stored, &[values.len() as i64]);
        self.constant(&Literal::from_scalars(shape, values.iter().map(|&value| value.into()))).convert(element)
    }

    /// Each element's index along `axis`.
    pub fn iota(&self, element: Element, dims: &[i64], axis: usize) -> Value<'_> {
        self.checked(|| {
            check_axes(&[axis], dims.len())?;
            ensure!(!matches!(element, Element::Pred | Element::Token), "cannot count in {element}");
            self.push(Op::Iota(axis), &[], element, dims)
        })
    }

    fn value(&self, id: Id) -> Value<'_> {
        Value { b: self, id }
    }

    /// Records a failure to make a value, and gives a placeholder for it.
    fn checked<'b>(&'b self, make: impl FnOnce() -> Result<Value<'b>>) -> Value<'b> {
        make().unwrap_or_else(|error| self.fail(error))
    }

    fn checked_many<'b>(&'b self, count: usize, make: impl FnOnce() -> Result<Vec<Value<'b>>>) -> Vec<Value<'b>> {
        make().unwrap_or_else(|error| vec![self.fail(error); count])
    }

    #[cold]
    fn fail(&self, error: Error) -> Value<'_> {
        self.error.borrow_mut().get_or_insert(error);
        self.scalar(Element::F32, 0)
    }

    fn intern(&self, shape: &Shape) -> Result<u32> {
        let mut ids = self.shape_ids.borrow_mut();
        if let Some(&id) = ids.get(shape) {
            return Ok(id);
        }
        ensure!(shape.is_valid(), "the sizes {:?} are negative or too large", shape.dims);
        let id = ids.len() as u32;
        ids.insert(shape.clone(), id);
        self.shapes.push(Box::new(shape.clone()));
        Ok(id)
    }

    fn stored_constant(&self, shape: u32, bytes: &[u8], owned: impl FnOnce() -> Bytes) -> Value<'_> {
        let bytes = if self.shapes[shape as usize].dims.contains(&0) { &[] } else { bytes };
        let content = match bytes.len() {
            0..=SMALL_CONSTANT => Content::Small(SmallVec::from_slice(bytes)),
            _ => Content::AtAddress(bytes.as_ptr() as usize),
        };
        let mut constants = self.constants.borrow_mut();
        let entry = constants.entry((self.region.get(), shape, content));
        self.value(
            *entry
                .or_insert_with(|| self.append(Op::Constant(owned().slice(..bytes.len())), SmallVec::new(), shape, 1)),
        )
    }

    fn store(&self, graph: &mut Graph, op: Op, operands: SmallVec<[Id; 4]>, shape: u32, results: u32) -> Id {
        let (region, origin) = (self.region.get() as u32, self.origin.get());
        graph.instructions.push(Instruction { op, operands, shape, results, region, origin });
        Id(graph.instructions.len() as u32 - 1)
    }

    fn append(&self, op: Op, operands: SmallVec<[Id; 4]>, shape: u32, results: u32) -> Id {
        let graph = &mut *self.graph.borrow_mut();
        let has_effect = graph.has_effect(&op);
        let id = self.store(graph, op, operands, shape, results);
        let body = &mut graph.regions[self.region.get()];
        body.instructions.push(id);
        body.has_effect |= has_effect;
        id
    }

    /// The operands as the current region can read them.
    fn reach(&self, operands: &[Value]) -> Result<SmallVec<[Id; 4]>> {
        let here = self.region.get();
        if here == MAIN {
            return Ok(operands.iter().map(|operand| operand.id).collect());
        }
        let reach = |operand: &Value| {
            let graph = self.graph.borrow();
            let (source, isolated) = (&graph[operand.id], graph.regions[here].isolated);
            match &source.op {
                _ if source.region as usize == here => Ok(operand.id),
                Op::Constant(data) if isolated || data.len() <= SMALL_CONSTANT => {
                    let (shape, data) = (source.shape, data.clone());
                    drop(graph);
                    Ok(self.stored_constant(shape, &data, || data.clone()).id)
                }
                _ => {
                    let visible = !isolated || graph.regions[source.region as usize].isolated;
                    ensure!(visible, "a reduction or comparison function can only read its arguments and constants");
                    Ok(operand.id)
                }
            }
        };
        operands.iter().map(reach).collect()
    }

    /// Appends a pure instruction with one result.
    fn push(&self, op: Op, operands: &[Value], element: Element, dims: &[i64]) -> Result<Value<'_>> {
        self.push_interned(op, operands, self.intern(&Shape::new(element, dims))?)
    }

    fn push_interned(&self, op: Op, operands: &[Value], shape: u32) -> Result<Value<'_>> {
        // An empty result has one possible value, and many of XLA's type rules have no room for it.
        if self.shapes[shape as usize].dims.contains(&0) {
            return Ok(self.stored_constant(shape, &[], Bytes::new));
        }
        Ok(self.value(self.append(op, self.reach(operands)?, shape, 1)))
    }

    fn push_many(&self, op: Op, operands: &[Value], results: &[Shape]) -> Result<Vec<Value<'_>>> {
        let shapes: Vec<u32> = results.iter().map(|shape| self.intern(shape)).try_collect()?;
        let first_shape = shapes.first().map_or_else(|| self.intern(&Shape::scalar(Element::Token)), |&id| Ok(id))?;
        let first = self.append(op, self.reach(operands)?, first_shape, shapes.len() as u32);
        let graph = &mut *self.graph.borrow_mut();
        for &shape in shapes.iter().skip(1) {
            self.store(graph, Op::ExtraResult, SmallVec::from_slice(&[first]), shape, 1);
        }
        Ok(graph.results(first).map(|id| self.value(id)).collect())
    }
}

impl<'b> Value<'b> {
    pub fn id(self) -> Id {
        self.id
    }

    pub fn builder(self) -> &'b Builder {
        self.b
    }

    fn shape_id(self) -> u32 {
        self.b.graph.borrow()[self.id].shape
    }

    pub fn shape(self) -> &'b Shape {
        &self.b.shapes[self.shape_id() as usize]
    }

    pub fn element(self) -> Element {
        self.shape().element
    }

    pub fn dims(self) -> &'b [i64] {
        &self.shape().dims
    }

    pub fn rank(self) -> usize {
        self.dims().len()
    }

    pub fn size(self) -> i64 {
        self.shape().size()
    }

    /// The size of an axis. Asking for one that does not exist is an error of the builder's.
    pub fn dim(self, axis: usize) -> i64 {
        self.dims().get(axis).copied().unwrap_or_else(|| {
            self.b.fail(Error(format!("{} has too few dimensions", self.shape())));
            1
        })
    }

    /// A tensor of this one's type, filled with one number.
    pub fn full_like(self, value: impl Into<Scalar>) -> Self {
        self.b.full(self.element(), self.dims(), value)
    }

    /// A scalar of this tensor's element type.
    pub fn scalar_like(self, value: impl Into<Scalar>) -> Self {
        self.b.scalar(self.element(), value)
    }

    /// Computes the value now, if it depends on constants alone and no intermediate exceeds `max_elements`.
    pub fn evaluate(self, max_elements: usize) -> std::result::Result<Literal, NotConstant> {
        let (graph, mut known) = (self.b.graph.borrow(), self.b.known.borrow_mut());
        Evaluator::new(&graph, &self.b.shapes, &mut known, max_elements).value(self.id)
    }

    /// The stored bytes, if this is literally a constant.
    fn constant_data(self) -> Option<Bytes> {
        match &self.b.graph.borrow()[self.id].op {
            Op::Constant(data) => Some(data.clone()),
            _ => None,
        }
    }

    /// The same constant in other dimensions, if this is one number repeated.
    fn resized_splat(self, dims: &[i64]) -> Result<Option<Self>> {
        let Some(data) = self.constant_data().filter(|data| data.len() == self.element().bytes()) else {
            return Ok(None);
        };
        Ok(Some(self.b.stored_constant(self.b.intern(&Shape::new(self.element(), dims))?, &data, || data.clone())))
    }
}

impl std::fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "%{}: {}", self.id.0, self.shape())
    }
}

fn shapes_of(values: &[Value]) -> Vec<Shape> {
    values.iter().map(|value| value.shape().clone()).collect()
}

fn check_axes(axes: &[usize], rank: usize) -> Result<()> {
    let valid = axes.iter().enumerate().all(|(i, axis)| *axis < rank && !axes[..i].contains(axis));
    ensure!(valid, "{axes:?} are not distinct axes of a tensor of rank {rank}");
    Ok(())
}

fn check_same_element(x: Value, y: Value) -> Result<()> {
    ensure!(x.element() == y.element(), "the element types of {} and {} differ", x.shape(), y.shape());
    Ok(())
}

fn check_scalar_for(scalar: Value, tensor: Value) -> Result<()> {
    ensure!(scalar.rank() == 0, "expected a scalar, found {}", scalar.shape());
    check_same_element(scalar, tensor)
}
