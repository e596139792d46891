//! XLA's `HloModuleProto`.
//!
//! HLO differs from StableHLO in two ways that matter here: several results form one tuple, and a computation cannot
//! read outer values, so those that a loop or a branch captures are appended to its state.

use super::hlo_fields::{self, shape_proto, tuple_proto};
use crate::program::{MAIN, RegionId};
use crate::{Element, Error, Id, Op, Port, Program, Result, TensorType};
use itertools::Itertools;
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

    /// The entry computation takes separate parameters and gives one tuple. It fails as
    /// [`check_fits_hlo`](Self::check_fits_hlo) does.
    pub fn to_hlo(&self) -> Result<HloModuleProto> {
        self.check_fits_hlo()?;
        let mut module = Exporter { program: self, computations: vec![], captures: FxHashMap::default(), last_id: 0 };
        let entry_computation_id = module.computation(MAIN, Convention::Entry);
        let entry = &module.computations[module.computations.len() - 1];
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
        Ok(HloModuleProto {
            name: self.interface.name.clone().unwrap_or_else(|| "main".into()),
            entry_computation_name: entry.name.clone(),
            entry_computation_id,
            host_program_shape: entry.program_shape.clone(),
            input_output_alias: if entries.is_empty() { None } else { Some(xla::HloInputOutputAliasProto { entries }) },
            computations: module.computations,
            ..Default::default()
        })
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
    computations: Vec<HloComputationProto>,
    captures: FxHashMap<RegionId, Vec<Id>>,
    last_id: i64,
}

/// A computation being written. Instructions are referred to by their position.
#[derive(Default)]
struct Scope {
    instructions: Vec<HloInstructionProto>,
    values: FxHashMap<Id, usize>,
}

impl Scope {
    fn shape(&self, position: usize) -> ShapeProto {
        self.instructions[position].shape.clone().unwrap_or_default()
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
        scope.instructions.push(HloInstructionProto {
            name: format!("{opcode}.{}", self.last_id),
            opcode: opcode.into(),
            shape: Some(shape),
            id: self.last_id,
            operand_ids: operands.iter().map(|&operand| scope.instructions[operand].id).collect(),
            ..Default::default()
        });
        scope.instructions.len() - 1
    }

    fn tuple(&mut self, scope: &mut Scope, parts: &[usize]) -> usize {
        self.add(scope, "tuple", tuple_proto(parts.iter().map(|&part| scope.shape(part))), parts)
    }

    fn element(&mut self, scope: &mut Scope, tuple: usize, index: usize) -> usize {
        let shape = scope.instructions[tuple].shape.as_ref().map(|shape| shape.tuple_shapes[index].clone());
        let element = self.add(scope, "get-tuple-element", shape.unwrap_or_default(), &[tuple]);
        scope.instructions[element].tuple_index = index as i64;
        element
    }

    fn unpack(&mut self, scope: &mut Scope, tuple: usize, ids: impl IntoIterator<Item = Id>) {
        for (index, id) in ids.into_iter().enumerate() {
            let element = self.element(scope, tuple, index);
            scope.values.insert(id, element);
        }
    }

    fn shapes(&self, ids: impl IntoIterator<Item = Id>) -> ShapeProto {
        tuple_proto(ids.into_iter().map(|id| shape_proto(self.program.shape(id))))
    }

    fn computation(&mut self, region: RegionId, convention: Convention) -> i64 {
        let (program, mut scope) = (self.program, Scope::default());
        let body = &program.graph.regions[region];
        let parameter_count = match convention {
            Convention::Entry | Convention::Scalar => {
                for (number, &id) in body.parameters.iter().enumerate() {
                    let parameter = self.add(&mut scope, "parameter", shape_proto(program.shape(id)), &[]);
                    scope.instructions[parameter].parameter_number = number as i64;
                    scope.values.insert(id, parameter);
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
            self.describe_interface(&mut scope.instructions, root);
        }
        self.last_id += 1;
        self.computations.push(HloComputationProto {
            name: format!("{}.{}", if region == MAIN { "main" } else { "region" }, self.last_id),
            program_shape: Some(xla::ProgramShapeProto {
                parameters: (0..parameter_count).map(|parameter| scope.shape(parameter)).collect(),
                parameter_names: scope.instructions[..parameter_count].iter().map(|each| each.name.clone()).collect(),
                result: Some(scope.shape(root)),
            }),
            id: self.last_id,
            root_id: scope.instructions[root].id,
            instructions: scope.instructions,
            ..Default::default()
        });
        self.last_id
    }

    fn describe_interface(&self, instructions: &mut [HloInstructionProto], root: usize) {
        let interface = &self.program.interface;
        let sharding = |port: &Port| port.sharding.as_ref().map(|sharding| sharding.proto.clone());
        for (parameter, port) in instructions.iter_mut().zip(&interface.parameters) {
            parameter.sharding = sharding(port);
            parameter.metadata = port.name.clone().map(|op_name| xla::OpMetadata { op_name, ..Default::default() });
            if port.same_across_replicas {
                parameter.parameter_replication =
                    Some(xla::ParameterReplication { replicated_at_leaf_buffers: vec![true] });
            }
        }
        if interface.results.iter().any(|port| port.sharding.is_some()) {
            let each = (0..self.program.result_shapes().len())
                .map(|i| interface.results.get(i).and_then(sharding).unwrap_or_default());
            instructions[root].sharding = Some(hlo_fields::tuple_sharding(each.collect()));
        }
    }

    fn instruction(&mut self, scope: &mut Scope, id: Id) {
        let (graph, shape) = (&self.program.graph, self.program.shape(id));
        let (op, results) = (&graph[id].op, graph.results(id));
        let mut operands = scope.positions(&graph[id].operands);
        let opcode = op.hlo_opcode();
        let first_new = scope.instructions.len();
        let token = || shape_proto(&TensorType::scalar(Element::Token));
        let context = || shape_proto(&TensorType::scalar(Element::U32));
        // The instruction that holds the results, and whether it does so as a tuple.
        let (holder, is_tuple) = match op {
            Op::Constant(data) => {
                let is_splat = data.len() == shape.element.bytes() && shape.rank() > 0;
                let stored = if is_splat { &TensorType::scalar(shape.element) } else { shape };
                let constant = self.add(scope, opcode, shape_proto(stored), &[]);
                scope.instructions[constant].literal = Some(hlo_fields::literal(stored, data));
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
                scope.instructions[broadcast].dimensions = axes;
                (broadcast, false)
            }
            Op::While([condition, body]) => {
                let captures = self.captures(*condition).into_iter().merge(self.captures(*body)).dedup().collect_vec();
                let called =
                    [(*body, Convention::LoopBody(&captures)), (*condition, Convention::LoopCondition(&captures))];
                let called = called.map(|(region, convention)| self.computation(region, convention));
                operands.extend(scope.positions(&captures));
                let state = self.tuple(scope, &operands);
                let holder = self.add(scope, opcode, scope.shape(state), &[state]);
                scope.instructions[holder].called_computation_ids = called.into();
                (holder, true)
            }
            Op::Case(branches) => {
                let mut called = vec![];
                for &branch in branches {
                    let captures = self.captures(branch);
                    called.push(self.computation(branch, Convention::Branch(&captures)));
                    operands.push(self.tuple(scope, &scope.positions(&captures)));
                }
                let holder = self.add(scope, opcode, self.shapes(results.clone()), &operands);
                scope.instructions[holder].called_computation_ids = called;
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
                for half in &mut scope.instructions[start..] {
                    (half.channel_id, half.is_host_transfer) = (channel.handle, channel.is_host_transfer);
                }
                (done, is_recv)
            }
            Op::Infeed => {
                let values = results.clone().take(results.len() - 1);
                let infeed = self.add(scope, opcode, tuple_proto([self.shapes(values.clone()), token()]), &operands);
                let parts = [0, 1].map(|index| self.element(scope, infeed, index));
                self.unpack(scope, parts[0], values);
                scope.values.extend(results.last().map(|token| (token, parts[1])));
                self.name_origin(&mut scope.instructions[infeed..=infeed], id);
                return self.annotate(&mut scope.instructions[infeed..=infeed], id);
            }
            Op::Outfeed => {
                let after = operands.split_off(operands.len() - 1);
                let values = self.tuple(scope, &operands);
                let outfeed = self.add(scope, opcode, token(), &[values, after[0]]);
                scope.instructions[outfeed].outfeed_shape = Some(scope.shape(values));
                (outfeed, false)
            }
            _ => {
                let called = op.regions().iter().map(|&region| self.computation(region, Convention::Scalar)).collect();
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
                scope.instructions[holder].called_computation_ids = called;
                hlo_fields::fill(&mut scope.instructions[holder], op, shape);
                if matches!(op, Op::CustomCall(call) if call.is_row_major) {
                    let shapes = operands.iter().map(|&operand| scope.shape(operand)).collect();
                    let call = &mut scope.instructions[holder];
                    (call.constrain_layout, call.operand_shapes_with_layout) = (true, shapes);
                }
                (holder, is_tuple)
            }
        };
        self.name_origin(&mut scope.instructions[first_new..], id);
        // What only prepares the operands may have another rank than the one that a sharding is for.
        let first_annotated = if matches!(op, Op::Send(_) | Op::Recv(_)) { first_new } else { holder };
        self.annotate(&mut scope.instructions[first_annotated..], id);
        if is_tuple {
            self.unpack(scope, holder, results)
        } else {
            scope.values.insert(id, holder);
        }
    }

    fn name_origin(&self, instructions: &mut [HloInstructionProto], id: Id) {
        let (kind, name) = self.program.graph.origin(id);
        if kind.is_empty() {
            return;
        }
        for instruction in instructions {
            instruction.metadata =
                Some(xla::OpMetadata { op_type: kind.into(), op_name: name.into(), ..Default::default() });
        }
    }

    fn annotate(&self, instructions: &mut [HloInstructionProto], id: Id) {
        let Some(annotation) = self.program.graph.annotations.get(&id) else { return };
        for instruction in instructions {
            instruction.sharding = annotation.sharding.as_ref().map(|sharding| sharding.proto.clone());
            let map = annotation.frontend_attributes.clone().into_iter().collect();
            instruction.frontend_attributes = Some(xla::FrontendAttributes { map });
        }
    }
}
