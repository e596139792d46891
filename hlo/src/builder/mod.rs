//! The builder: storage and constants. The sibling modules add the instructions, each with its type rule.

mod annotations;
mod communication;
mod contraction;
mod costs;
mod elementwise;
mod float_sizes;
mod indexing;
mod inspection;
mod movement;
mod padded;
mod reduction;
mod regions;
mod size_values;
mod sizes;

pub use annotations::Mark;
pub use costs::{Charge, Costs, Loop, Sharded, Work};
pub use elementwise::Operand;
pub use inspection::Definition;
pub use regions::Region;

use crate::dim::table::Lease;
use crate::error::ensure;
use crate::evaluate::{Evaluator, Known};
use crate::program::{Body, Graph, Instruction, MAIN, RegionId};
use crate::vhlo::Version;
use crate::{
    Dim, Dynamic, Element, Error, Id, Interface, Literal, NotConstant, Obstacle, Op, Origin, Program, Result, Scalar,
    Shape, Size, TensorType,
};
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

/// A shape, with what follows from it.
pub(crate) struct Interned {
    pub shape: Shape,
    /// The shape that its values are stored in, which is itself unless a size depends on data.
    storage: u32,
    /// The type of the storage.
    pub ty: TensorType,
    is_static: bool,
}

/// A program under construction. It checks each instruction, and keeps the first error for [`Builder::finish`].
pub struct Builder {
    graph: RefCell<Graph>,
    shapes: FrozenVec<Box<Interned>>,
    shape_ids: RefCell<FxHashMap<Shape, u32>>,
    constants: RefCell<FxHashMap<(RegionId, u32, Content), Id>>,
    known: RefCell<Known>,
    region: Cell<RegionId>,
    origin: Cell<Origin>,
    channels: Cell<i64>,
    error: RefCell<Option<Error>>,
    version: Version,
    guards_nan: bool,
    /// Whether any shape is not static. If none is, nothing below is touched.
    is_open: Cell<bool>,
    sizes: RefCell<sizes::OpenSizes>,
    _expressions: Lease,
}

/// A tensor in a program under construction.
#[derive(Clone, Copy)]
pub struct Value<'b> {
    b: &'b Builder,
    id: Id,
    /// The instruction has the shape of the storage; this one may have sizes that depend on data.
    shape: u32,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// An empty program, with no parameters yet.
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
            version: Version::default(),
            guards_nan: false,
            is_open: false.into(),
            sizes: RefCell::default(),
            _expressions: Lease::new(),
        }
    }

    /// Limits the work of all calls of [`Value::evaluate`] together, in elements computed. Once it is spent, each
    /// call may still do [`FREE_WORK`](crate::FREE_WORK).
    pub fn with_budget(self, work: usize) -> Self {
        self.known.borrow_mut().budget = work;
        self
    }

    /// Builds for a version of StableHLO. What that version lacks is expressed in what it has.
    pub fn for_version(self, version: Version) -> Self {
        Self { version, ..self }
    }

    /// Has [`Value::max`], [`Value::min`] and [`Value::reduce_extreme`] look for NaN themselves. XLA's CPU backend
    /// loses it there, unless whoever runs the program turns off `xla_cpu_enable_fast_min_max`.
    pub fn guarding_nan(self, guards_nan: bool) -> Self {
        Self { guards_nan, ..self }
    }

    /// The work that evaluation has done so far.
    pub fn work_done(&self) -> usize {
        self.known.borrow().work_done
    }

    /// Ends the program, keeping only what the results and the side effects need.
    pub fn finish(self, results: &[Id], interface: Interface) -> Result<Program> {
        if self.has_open_sizes() {
            self.assert_assumptions();
        }
        self.take_error()?;
        let mut graph = self.graph.into_inner();
        graph.regions[MAIN].results = results.to_vec();
        graph.drop_dead_instructions();
        let shapes = self.shapes.into_vec().into_iter().map(|interned| interned.ty).collect();
        let program = Program { graph, shapes, interface, version: self.version };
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

    /// Attributes the next instructions to a node that [`Builder::begin_node`] began earlier.
    pub fn resume_node(&self, origin: Origin) {
        self.origin.set(origin);
    }

    /// Adds a parameter to the region being built.
    pub fn parameter(&self, shape: &Shape) -> Value<'_> {
        self.checked(|| {
            let shape = self.intern(shape)?;
            let id = self.store(&mut self.graph.borrow_mut(), Op::Parameter, SmallVec::new(), shape, 1);
            self.graph.borrow_mut().regions[self.region.get()].parameters.push(id);
            let parameter = Value { b: self, id, shape };
            if self.has_open_sizes() && self.region.get() == MAIN {
                self.adopt_symbols(parameter);
            }
            Ok(parameter)
        })
    }

    /// A value that holds the literal's data.
    pub fn constant(&self, literal: &Literal) -> Value<'_> {
        let shape = Shape::new(literal.element(), literal.dims());
        self.checked(|| Ok(self.stored_constant(self.intern(&shape)?, &literal.data, || literal.data.clone())))
    }

    /// A tensor filled with one number.
    pub fn full<S: Size>(&self, element: Element, dims: &[S], value: impl Into<Scalar>) -> Value<'_> {
        self.filled(element, &S::dims(dims), value.into())
    }

    fn filled(&self, element: Element, dims: &[Dim], value: Scalar) -> Value<'_> {
        if !dims.iter().all(|dim| dim.is_static()) {
            return self.scalar(element, value).broadcast_to(dims);
        }
        self.checked(|| {
            ensure!(element != Element::Token, "a token holds no numbers");
            if !element.has_scalars() {
                return Ok(self.full(Element::F32, dims, value).convert(element));
            }
            let bytes = &element.encode(value).to_le_bytes()[..element.bytes()];
            Ok(self.stored_constant(self.intern(&Shape::new(element, dims))?, bytes, || Bytes::copy_from_slice(bytes)))
        })
    }

    /// A constant of rank 0.
    pub fn scalar(&self, element: Element, value: impl Into<Scalar>) -> Value<'_> {
        self.filled(element, &[], value.into())
    }

    /// [`Builder::full`] with 0, which for booleans is false.
    pub fn zeros(&self, element: Element, dims: &[impl Size]) -> Value<'_> {
        self.full(element, dims, 0)
    }

    /// A constant of rank one.
    pub fn vector<T: Into<Scalar> + Copy>(&self, element: Element, values: &[T]) -> Value<'_> {
        let stored = if element.has_scalars() { element } else { Element::F32 };
        let shape = TensorType::new(stored, &[values.len() as i64]);
        self.constant(&Literal::from_scalars(shape, values.iter().map(|&value| value.into()))).convert(element)
    }

    /// Each element's index along `axis`.
    pub fn iota(&self, element: Element, dims: &[impl Size], axis: usize) -> Value<'_> {
        self.checked(|| {
            check_axes(&[axis], dims.len())?;
            ensure!(!matches!(element, Element::Pred | Element::Token), "cannot count in {element}");
            let shape = self.intern(&Shape::new(element, dims))?;
            let storage = &self.shapes[self.shapes[shape as usize].storage as usize];
            if storage.is_static {
                return self.push_interned(Op::Iota(axis), &[], shape);
            }
            Ok(Value { shape, ..self.push_dynamic(Dynamic::Iota(axis), &[], &[&storage.shape.dims], &storage.shape)? })
        })
    }

    /// What an instruction gives, as it is stored.
    fn value(&self, id: Id) -> Value<'_> {
        Value { b: self, id, shape: self.graph.borrow()[id].shape }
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
        if let Some(&id) = self.shape_ids.borrow().get(shape) {
            return Ok(id);
        }
        ensure!(shape.is_valid(), "the sizes {:?} are negative or too large", shape.dims);
        let is_static = shape.is_static();
        let room = if is_static {
            None
        } else {
            let room = self.storage_of(shape)?;
            if room == *shape { None } else { Some(room) }
        };
        let storage = room.as_ref().map(|room| self.intern(room)).transpose()?;
        let (id, ty) = (self.shapes.len() as u32, room.as_ref().unwrap_or(shape).tensor_type());
        self.shape_ids.borrow_mut().insert(shape.clone(), id);
        self.shapes.push(Box::new(Interned { shape: shape.clone(), storage: storage.unwrap_or(id), ty, is_static }));
        Ok(id)
    }

    fn stored_constant(&self, shape: u32, bytes: &[u8], owned: impl FnOnce() -> Bytes) -> Value<'_> {
        let bytes = if self.shapes[shape as usize].ty.dims.contains(&0) { &[] } else { bytes };
        let content = match bytes.len() {
            0..=SMALL_CONSTANT => Content::Small(SmallVec::from_slice(bytes)),
            _ => Content::AtAddress(bytes.as_ptr() as usize),
        };
        let mut constants = self.constants.borrow_mut();
        let entry = constants.entry((self.region.get(), shape, content));
        let append = || self.append(Op::Constant(owned().slice(..bytes.len())), SmallVec::new(), shape, 1);
        Value { b: self, id: *entry.or_insert_with(append), shape }
    }

    fn store(&self, graph: &mut Graph, op: Op, operands: SmallVec<[Id; 4]>, shape: u32, results: u32) -> Id {
        let (region, origin) = (self.region.get() as u32, self.origin.get());
        let shape = if self.has_open_sizes() { self.shapes[shape as usize].storage } else { shape };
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
    fn push(&self, op: Op, operands: &[Value], element: Element, dims: &[Dim]) -> Result<Value<'_>> {
        self.push_interned(op, operands, self.intern(&Shape::new(element, dims))?)
    }

    fn push_interned(&self, op: Op, operands: &[Value], shape: u32) -> Result<Value<'_>> {
        // An empty result has one possible value, and many of XLA's type rules have no room for it.
        let Interned { ty, storage, .. } = &self.shapes[shape as usize];
        if ty.dims.contains(&0) {
            let room = &self.shapes[*storage as usize];
            if room.is_static {
                return Ok(Value { shape, ..self.stored_constant(*storage, &[], Bytes::new) });
            }
            if !matches!(&op, Op::Dynamic(op) if matches!(**op, Dynamic::Broadcast(_))) {
                return Ok(Value { shape, ..self.zeros(ty.element, &room.shape.dims) });
            }
        }
        Ok(Value { b: self, id: self.append(op, self.reach(operands)?, shape, 1), shape })
    }

    fn push_many(&self, op: Op, operands: &[Value], results: &[Shape]) -> Result<Vec<Value<'_>>> {
        let shapes: Vec<u32> = results.iter().map(|shape| self.intern(shape)).try_collect()?;
        let first_shape = shapes.first().map_or_else(|| self.intern(&Shape::scalar(Element::Token)), |&id| Ok(id))?;
        let first = self.append(op, self.reach(operands)?, first_shape, shapes.len() as u32);
        let graph = &mut *self.graph.borrow_mut();
        for &shape in shapes.iter().skip(1) {
            self.store(graph, Op::ExtraResult, SmallVec::from_slice(&[first]), shape, 1);
        }
        Ok(graph.results(first).zip(shapes).map(|(id, shape)| Value { b: self, id, shape }).collect())
    }
}

impl<'b> Value<'b> {
    /// A name for the value that does not borrow the builder, as [`Builder::finish`] takes it.
    pub fn id(self) -> Id {
        self.id
    }

    /// The builder of the program that the value belongs to.
    pub fn builder(self) -> &'b Builder {
        self.b
    }

    /// Whether both are the very same tensor.
    pub fn is(self, other: Self) -> bool {
        (self.id, self.shape) == (other.id, other.shape)
    }

    fn shape_id(self) -> u32 {
        self.shape
    }

    fn interned(self) -> &'b Interned {
        &self.b.shapes[self.shape as usize]
    }

    /// Whether all sizes are numbers.
    pub fn is_static(self) -> bool {
        self.interned().is_static
    }

    /// The sizes, for what cannot do without numbers.
    pub fn static_dims(self) -> Result<&'b [i64]> {
        if !self.is_static() {
            Dim::all_static(self.dims())?;
        }
        Ok(&self.tensor_type().dims)
    }

    /// The type of the storage.
    pub fn tensor_type(self) -> &'b TensorType {
        &self.interned().ty
    }

    /// Its element type and its true sizes, whatever padding it is stored with.
    pub fn shape(self) -> &'b Shape {
        &self.interned().shape
    }

    /// The type of each element.
    pub fn element(self) -> Element {
        self.shape().element
    }

    /// The size of each axis, outermost first.
    pub fn dims(self) -> &'b [Dim] {
        &self.shape().dims
    }

    /// The number of axes.
    pub fn rank(self) -> usize {
        self.dims().len()
    }

    /// The number of elements.
    pub fn size(self) -> Dim {
        self.shape().size()
    }

    /// The size of an axis. Asking for one that does not exist is an error of the builder's.
    pub fn dim(self, axis: usize) -> Dim {
        self.dims().get(axis).copied().unwrap_or_else(|| {
            self.b.fail(Error::Invalid(format!("{} has too few dimensions", self.shape())));
            Dim::ONE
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
        if self.is_padded() {
            return Err(NotConstant {
                obstacle: Obstacle::RunTimeData,
                chain: vec![(self.id, self.b.graph.borrow()[self.id].origin)],
            });
        }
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
    fn resized_splat(self, dims: &[Dim]) -> Result<Option<Self>> {
        let Some(data) = self.constant_data().filter(|data| data.len() == self.element().bytes()) else {
            return Ok(None);
        };
        if !dims.iter().all(|dim| dim.is_static()) {
            return Ok(None);
        }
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
