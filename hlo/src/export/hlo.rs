//! XLA's `HloModuleProto`.
//!
//! HLO differs from StableHLO in two ways that matter here: several results form one tuple, and a computation cannot
//! read outer values, so those that a loop or a branch captures are appended to its state.

use super::hlo_fields::{self, shape_proto, tuple_proto};
use crate::program::{MAIN, RegionId};
use crate::{Element, Error, Id, Op, Port, Program, Result, TensorType};
use itertools::Itertools;
use proto::Serialized;
use proto::xla::{self, HloComputationProto, HloInstructionProto, HloModuleProto, ShapeProto};
use rustc_hash::FxHashMap;

impl Program {
    /// Fails if the program [has symbols](Self::has_symbols), and names the parameters that have them.
    pub fn check_fits_hlo(&self) -> Result<()> {
        if !self.has_symbols() {
            return Ok(());
        }
        let mut open = vec![];
        for (index, ty) in self.parameter_shapes().enumerate().filter(|(_, ty)| !ty.is_valid()) {
            open.push(match self.interface.parameters.get(index).and_then(|port| port.name.as_ref()) {
                Some(name) => format!("'{name}' is a {ty}"),
                None => format!("parameter {index} is a {ty}"),
            });
        }
        Err(Error::Invalid(format!("HLO has no symbolic sizes, but {}", open.join(", and "))))
    }

    /// [`serialize_hlo`](Self::serialize_hlo), decoded. It holds a copy of each constant.
    pub fn to_hlo(&self) -> Result<HloModuleProto> {
        Ok(self.serialize_hlo()?.decode().expect("the exporter writes a valid module"))
    }

    /// An `HloModuleProto` that shares the program's large constants. The entry computation takes separate parameters
    /// and gives one tuple. It fails as [`check_fits_hlo`](Self::check_fits_hlo) does.
    pub fn serialize_hlo(&self) -> Result<Serialized> {
        self.check_fits_hlo()?;
        let mut exporter =
            Exporter { program: self, computations: Serialized::default(), captures: FxHashMap::default(), last_id: 0 };
        let entry = exporter.computation(MAIN, Convention::Entry);
        let alias = |(parameter, port): (i64, &Port)| {
            Some(xla::hlo_input_output_alias_proto::AliasEntryProto {
                output_shape_index: vec![port.aliased_result? as i64],
                parameter_number: parameter,
                parameter_shape_index: vec![],
                kind: xla::Kind::MayAlias.into(),
            })
        };
        let mut entries = (0..).zip(&self.interface.parameters).filter_map(alias).collect_vec();
        // jaxlib unwraps a tuple of one result, and then rejects an alias into it. An alias is only an offer.
        if self.result_shapes().len() == 1 {
            entries.clear();
        }
        let mut module = Serialized::of(&HloModuleProto {
            name: self.interface.name.clone().unwrap_or_else(|| "main".into()),
            entry_computation_name: entry.name,
            entry_computation_id: entry.id,
            host_program_shape: entry.program_shape,
            input_output_alias: if entries.is_empty() { None } else { Some(xla::HloInputOutputAliasProto { entries }) },
            ..Default::default()
        });
        module.append(exporter.computations);
        Ok(module)
    }
}

/// How a region's parameters and results appear in its computation.
#[derive(Clone, Copy)]
enum Convention<'a> {
    Entry,
    /// Separate parameters; a tuple only for several results.
    Scalar,
    /// These take one tuple of their parameters and the given captures.
    LoopCondition(&'a [Id]),
    LoopBody(&'a [Id]),
    Branch(&'a [Id]),
}

struct Exporter<'a> {
    program: &'a Program,
    /// The module's field of that name.
    computations: Serialized,
    captures: FxHashMap<RegionId, Vec<Id>>,
    last_id: i64,
}

/// A computation being written. Instructions are referred to by their position.
#[derive(Default)]
struct Scope {
    /// The id and the shape of each instruction.
    known: Vec<(i64, ShapeProto)>,
    /// The last instructions, which may still change, each with its literal. A decoded one takes kilobytes.
    open: Vec<(HloInstructionProto, Option<Serialized>)>,
    /// The instructions before those, as the computation's field.
    closed: Serialized,
    values: FxHashMap<Id, usize>,
}

impl Scope {
    fn shape(&self, position: usize) -> ShapeProto {
        self.known[position].1.clone()
    }

    /// The open instructions from a position on.
    fn since(&mut self, position: usize) -> impl Iterator<Item = &mut HloInstructionProto> {
        let num_closed = self.known.len() - self.open.len();
        self.open[position - num_closed..].iter_mut().map(|(instruction, _)| instruction)
    }

    fn at(&mut self, position: usize) -> &mut HloInstructionProto {
        self.since(position).next().expect("the instruction has been added")
    }

    /// Serializes the open instructions.
    fn close(&mut self) {
        const INSTRUCTIONS: u32 = 2;
        const LITERAL: u32 = 8;
        for (instruction, literal) in self.open.drain(..) {
            let mut serialized = Serialized::of(&instruction);
            if let Some(literal) = literal {
                serialized.message(LITERAL, literal);
            }
            self.closed.message(INSTRUCTIONS, serialized);
        }
    }

    fn positions<'a>(&self, ids: impl IntoIterator<Item = &'a Id>) -> Vec<usize> {
        ids.into_iter().map(|id| self.values[id]).collect()
    }
}

impl Exporter<'_> {
    /// The outer values that a region reads, at any depth.
    fn captures(&mut self, region: RegionId) -> Vec<Id> {
        if let Some(known) = self.captures.get(&region) {
            return known.clone();
        }
        let graph = &self.program.graph;
        let mut read = graph.regions[region].results.clone();
        for &id in &graph.regions[region].instructions {
            read.extend(&graph[id].operands);
            for &inner in graph[id].op.regions() {
                read.extend(self.captures(inner));
            }
        }
        let outer = read.into_iter().filter(|&id| graph[id].region as usize != region).sorted().dedup().collect_vec();
        self.captures.insert(region, outer.clone());
        outer
    }

    fn add(&mut self, scope: &mut Scope, opcode: &str, shape: ShapeProto, operands: &[usize]) -> usize {
        self.last_id += 1;
        let instruction = HloInstructionProto {
            name: format!("{opcode}.{}", self.last_id),
            opcode: opcode.into(),
            shape: Some(shape.clone()),
            id: self.last_id,
            operand_ids: operands.iter().map(|&operand| scope.known[operand].0).collect(),
            ..Default::default()
        };
        scope.open.push((instruction, None));
        scope.known.push((self.last_id, shape));
        scope.known.len() - 1
    }

    fn tuple(&mut self, scope: &mut Scope, parts: &[usize]) -> usize {
        self.add(scope, "tuple", tuple_proto(parts.iter().map(|&part| scope.shape(part))), parts)
    }

    fn element(&mut self, scope: &mut Scope, tuple: usize, index: usize) -> usize {
        let shape = scope.known[tuple].1.tuple_shapes[index].clone();
        let element = self.add(scope, "get-tuple-element", shape, &[tuple]);
        scope.at(element).tuple_index = index as i64;
        element
    }

    /// Also closes the instructions so far.
    fn unpack(&mut self, scope: &mut Scope, tuple: usize, ids: impl IntoIterator<Item = Id>) {
        for (index, id) in ids.into_iter().enumerate() {
            let element = self.element(scope, tuple, index);
            scope.values.insert(id, element);
            scope.close();
        }
    }

    fn shapes(&self, ids: impl IntoIterator<Item = Id>) -> ShapeProto {
        tuple_proto(ids.into_iter().map(|id| shape_proto(self.program.shape(id))))
    }

    /// Adds a computation to the module, and returns it without its instructions.
    fn computation(&mut self, region: RegionId, convention: Convention) -> HloComputationProto {
        const COMPUTATIONS: u32 = 3;
        let (program, mut scope) = (self.program, Scope::default());
        let body = &program.graph.regions[region];
        let parameter_count = match convention {
            Convention::Entry | Convention::Scalar => {
                for (number, &id) in body.parameters.iter().enumerate() {
                    let parameter = self.add(&mut scope, "parameter", shape_proto(program.shape(id)), &[]);
                    scope.at(parameter).parameter_number = number as i64;
                    if let (Convention::Entry, Some(port)) = (convention, program.interface.parameters.get(number)) {
                        describe_parameter(scope.at(parameter), port);
                    }
                    scope.values.insert(id, parameter);
                    scope.close();
                }
                body.parameters.len()
            }
            Convention::LoopCondition(captures) | Convention::LoopBody(captures) | Convention::Branch(captures) => {
                let state = body.parameters.iter().chain(captures).copied();
                let parameter = self.add(&mut scope, "parameter", self.shapes(state.clone()), &[]);
                self.unpack(&mut scope, parameter, state);
                1
            }
        };
        for &id in &body.instructions {
            self.instruction(&mut scope, id);
            scope.close();
        }
        let root = match (convention, scope.positions(&body.results)) {
            (Convention::Scalar | Convention::LoopCondition(_), results) if results.len() == 1 => results[0],
            (Convention::LoopBody(captures), results) => {
                let state = [results, scope.positions(captures)].concat();
                self.tuple(&mut scope, &state)
            }
            (_, results) => self.tuple(&mut scope, &results),
        };
        if let Convention::Entry = convention {
            scope.at(root).sharding = self.sharding_of_results();
        }
        scope.close();
        self.last_id += 1;
        let parameters = &scope.known[..parameter_count];
        let computation = HloComputationProto {
            name: format!("{}.{}", if region == MAIN { "main" } else { "region" }, self.last_id),
            program_shape: Some(xla::ProgramShapeProto {
                parameters: parameters.iter().map(|(_, shape)| shape.clone()).collect(),
                parameter_names: parameters.iter().map(|(id, _)| format!("parameter.{id}")).collect(),
                result: Some(scope.shape(root)),
            }),
            id: self.last_id,
            root_id: scope.known[root].0,
            ..Default::default()
        };
        let mut serialized = Serialized::of(&computation);
        serialized.append(scope.closed);
        self.computations.message(COMPUTATIONS, serialized);
        computation
    }

    fn sharding_of_results(&self) -> Option<xla::OpSharding> {
        let ports = &self.program.interface.results;
        if ports.iter().all(|port| port.sharding.is_none()) {
            return None;
        }
        let each = (0..self.program.result_shapes().len()).map(|i| ports.get(i).and_then(sharding).unwrap_or_default());
        Some(hlo_fields::tuple_sharding(each.collect()))
    }

    fn instruction(&mut self, scope: &mut Scope, id: Id) {
        let (graph, shape) = (&self.program.graph, self.program.shape(id));
        let (op, results) = (&graph[id].op, graph.results(id));
        let mut operands = scope.positions(&graph[id].operands);
        let opcode = op.hlo_opcode();
        let first_new = scope.known.len();
        let token = || shape_proto(&TensorType::scalar(Element::Token));
        let context = || shape_proto(&TensorType::scalar(Element::U32));
        // The instruction that holds the results, and whether it does so as a tuple.
        let (holder, is_tuple) = match op {
            Op::Constant(data) => {
                let is_splat = data.len() == shape.element.bytes() && shape.rank() > 0;
                let stored = if is_splat { &TensorType::scalar(shape.element) } else { shape };
                let constant = self.add(scope, opcode, shape_proto(stored), &[]);
                scope.open.last_mut().expect("it was just added").1 = Some(hlo_fields::literal(stored, data));
                (if is_splat { self.add(scope, "broadcast", shape_proto(shape), &[constant]) } else { constant }, false)
            }
            Op::Broadcast(axes) => {
                // HLO's broadcast only adds axes, so the ones that stretch are dropped first.
                let own = &self.program.shape(graph[id].operands[0]).dims;
                let kept = own.iter().zip(axes).filter(|&(&dim, &axis)| dim == shape.dims[axis]);
                let (dims, axes): (Vec<i64>, Vec<i64>) = kept.map(|(&dim, &axis)| (dim, axis as i64)).unzip();
                if dims.len() < own.len() {
                    operands[0] =
                        self.add(scope, "reshape", shape_proto(&TensorType::new(shape.element, &dims)), &operands);
                }
                let broadcast = self.add(scope, opcode, shape_proto(shape), &operands);
                scope.at(broadcast).dimensions = axes;
                (broadcast, false)
            }
            Op::While([condition, body]) => {
                let captures = self.captures(*condition).into_iter().merge(self.captures(*body)).dedup().collect_vec();
                let called =
                    [(*body, Convention::LoopBody(&captures)), (*condition, Convention::LoopCondition(&captures))];
                let called = called.map(|(region, convention)| self.computation(region, convention).id);
                operands.extend(scope.positions(&captures));
                let state = self.tuple(scope, &operands);
                let holder = self.add(scope, opcode, scope.shape(state), &[state]);
                scope.at(holder).called_computation_ids = called.into();
                (holder, true)
            }
            Op::Case(branches) => {
                let mut called = vec![];
                for &branch in branches {
                    let captures = self.captures(branch);
                    called.push(self.computation(branch, Convention::Branch(&captures)).id);
                    operands.push(self.tuple(scope, &scope.positions(&captures)));
                }
                let holder = self.add(scope, opcode, self.shapes(results.clone()), &operands);
                scope.at(holder).called_computation_ids = called;
                (holder, true)
            }
            Op::OptimizationBarrier => {
                let all = self.tuple(scope, &operands);
                (self.add(scope, opcode, scope.shape(all), &[all]), true)
            }
            Op::Send(channel) | Op::Recv(channel) => {
                let is_recv = matches!(op, Op::Recv(_));
                let data = if is_recv { shape_proto(shape) } else { scope.shape(operands[0]) };
                let start = self.add(scope, opcode, tuple_proto([data, context(), token()]), &operands);
                let done_shape = if is_recv { self.shapes(results.clone()) } else { token() };
                let done = self.add(scope, &format!("{opcode}-done"), done_shape, &[start]);
                for half in scope.since(start) {
                    (half.channel_id, half.is_host_transfer) = (channel.handle, channel.is_host_transfer);
                }
                (done, is_recv)
            }
            Op::Infeed => {
                let values = results.clone().take(results.len() - 1);
                let infeed = self.add(scope, opcode, tuple_proto([self.shapes(values.clone()), token()]), &operands);
                self.name_origin(scope.since(infeed), id);
                self.annotate(scope.since(infeed), id);
                let parts = [0, 1].map(|index| self.element(scope, infeed, index));
                self.unpack(scope, parts[0], values);
                return scope.values.extend(results.last().map(|token| (token, parts[1])));
            }
            Op::Outfeed => {
                let after = operands.split_off(operands.len() - 1);
                let values = self.tuple(scope, &operands);
                let outfeed = self.add(scope, opcode, token(), &[values, after[0]]);
                scope.at(outfeed).outfeed_shape = Some(scope.shape(values));
                (outfeed, false)
            }
            _ => {
                let called =
                    op.regions().iter().map(|&region| self.computation(region, Convention::Scalar).id).collect();
                if let Op::Rng(_) = op {
                    operands.pop();
                }
                let is_tuple = results.len() != 1;
                let holder = self.add(
                    scope,
                    opcode,
                    if is_tuple { self.shapes(results.clone()) } else { shape_proto(shape) },
                    &operands,
                );
                scope.at(holder).called_computation_ids = called;
                hlo_fields::fill(scope.at(holder), op, shape);
                if matches!(op, Op::CustomCall(call) if call.is_row_major) {
                    let shapes = operands.iter().map(|&operand| scope.shape(operand)).collect();
                    let call = scope.at(holder);
                    (call.constrain_layout, call.operand_shapes_with_layout) = (true, shapes);
                }
                (holder, is_tuple)
            }
        };
        self.name_origin(scope.since(first_new), id);
        // What only prepares the operands may have another rank than the one that a sharding is for.
        let first_annotated = if matches!(op, Op::Send(_) | Op::Recv(_)) { first_new } else { holder };
        self.annotate(scope.since(first_annotated), id);
        if is_tuple {
            self.unpack(scope, holder, results)
        } else {
            scope.values.insert(id, holder);
        }
    }

    fn name_origin<'a>(&self, instructions: impl Iterator<Item = &'a mut HloInstructionProto>, id: Id) {
        let (kind, name) = self.program.graph.origin(id);
        if kind.is_empty() {
            return;
        }
        for instruction in instructions {
            instruction.metadata =
                Some(xla::OpMetadata { op_type: kind.into(), op_name: name.into(), ..Default::default() });
        }
    }

    fn annotate<'a>(&self, instructions: impl Iterator<Item = &'a mut HloInstructionProto>, id: Id) {
        let Some(annotation) = self.program.graph.annotations.get(&id) else { return };
        for instruction in instructions {
            instruction.sharding = annotation.sharding.as_ref().map(|sharding| sharding.proto.clone());
            let map = annotation.frontend_attributes.clone().into_iter().collect();
            instruction.frontend_attributes = Some(xla::FrontendAttributes { map });
        }
    }
}

fn sharding(port: &Port) -> Option<xla::OpSharding> {
    port.sharding.as_ref().map(|sharding| sharding.proto.clone())
}

fn describe_parameter(parameter: &mut HloInstructionProto, port: &Port) {
    parameter.sharding = sharding(port);
    parameter.metadata = port.name.clone().map(|op_name| xla::OpMetadata { op_name, ..Default::default() });
    if port.same_across_replicas {
        parameter.parameter_replication = Some(xla::ParameterReplication { replicated_at_leaf_buffers: vec![true] });
    }
}
