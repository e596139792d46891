//! MLIR's bytecode, straight from the instructions. One walk serves plain StableHLO, which is here, and VHLO.

use std::io::{self, Write};

use bytes::Bytes;
use mlir_bytecode::{Encoded, OpHeader, Writer, builtin};
use smallvec::SmallVec;

use super::attributes::{Attribute, Attributes};
use super::stablehlo::Printer;
use crate::program::{MAIN, RegionId};
use crate::{Element, Id, Op, Program, TensorType};

/// How a dialect spells a program.
pub(super) trait Dialect {
    /// The index of a type.
    fn ty(&mut self, file: &mut Writer, ty: &TensorType) -> usize;

    /// The name and the attributes of the op that is `name` in the dialect `func` or `stablehlo`.
    fn op(
        &mut self,
        file: &mut Writer,
        dialect: &'static str,
        name: &'static str,
        all: Attributes,
    ) -> OpHeader<'static>;

    /// The same for a constant.
    fn constant(&mut self, file: &mut Writer, ty: &TensorType, data: &Bytes) -> OpHeader<'static>;
}

impl Program {
    /// Streams the module that [`Program::write_stablehlo`] prints as MLIR's bytecode.
    pub fn write_bytecode(&self, sink: &mut dyn Write) -> io::Result<()> {
        self.encode(Plain(Printer::new(self, &mut io::sink()))).finish("bridge", sink)
    }

    pub(super) fn encode(&self, dialect: impl Dialect) -> Writer {
        let mut encoder = Encoder {
            program: self,
            dialect,
            file: Writer::default(),
            types: vec![None; self.shapes.len()],
            locations: vec![None; self.graph.origins.len()],
            numbers: vec![0; self.graph.instructions.len()],
        };
        encoder.module();
        encoder.file
    }
}

/// The elements of a constant as both dialects store them.
pub(super) fn stored_elements(ty: &TensorType, data: &Bytes) -> Bytes {
    match ty.element {
        _ if ty.size() == 0 => Bytes::new(),
        // A boolean takes a bit, and a byte of equal bits stands for any number of them.
        Element::Pred if data.len() == 1 => Bytes::from_static(if data[0] == 0 { &[0] } else { &[0xff] }),
        Element::Pred => {
            let packed = |eight: &[u8]| eight.iter().rev().fold(0, |byte, &flag| byte << 1 | u8::from(flag != 0));
            data.chunks(8).map(packed).collect()
        }
        Element::S4 | Element::U4 => data.iter().map(|byte| byte & 0xf).collect(),
        _ => data.clone(),
    }
}

struct Encoder<'p, D> {
    program: &'p Program,
    dialect: D,
    file: Writer,
    /// The file's index for each shape and for each origin, once it has one.
    types: Vec<Option<usize>>,
    locations: Vec<Option<usize>>,
    /// The file's number for each value of the regions that are open.
    numbers: Vec<usize>,
}

type Indices = SmallVec<[usize; 4]>;

impl<D: Dialect> Encoder<'_, D> {
    fn module(&mut self) {
        let location = self.file.location("");
        // The module is builtin in either dialect.
        let mut attributes = self.program.module_attributes();
        if let Some(name) = &self.program.interface.name {
            attributes.push(("sym_name", Attribute::text(name)));
        }
        let mut no_sink = io::sink();
        let module =
            Plain(Printer::new(self.program, &mut no_sink)).op(&mut self.file, "builtin", "module", attributes);
        self.file.op(OpHeader { location, regions: 1, ..module });
        self.file.region(&[], 1, 0);

        let main = self.dialect.op(&mut self.file, "func", "func", self.program.main_attributes());
        self.file.op(OpHeader { location, regions: 1, ..main });
        self.region(MAIN, 0);
    }

    /// A region numbers its values from `first`, ahead of those of the regions within it.
    fn region(&mut self, region: RegionId, first: usize) {
        let graph = &self.program.graph;
        let body = &graph.regions[region];
        let results = body.instructions.iter().flat_map(|&id| graph.results(id));
        let mut end = first;
        for id in body.parameters.iter().copied().chain(results) {
            self.numbers[id.index()] = end;
            end += 1;
        }
        let parameter_types: Indices = body.parameters.iter().map(|&id| self.type_of(id)).collect();
        self.file.region(&parameter_types, body.instructions.len() + 1, end - first);
        for &id in &body.instructions {
            self.instruction(id);
            for &inner in graph[id].op.regions() {
                self.region(inner, end);
            }
        }
        let dialect = if region == MAIN { "func" } else { "stablehlo" };
        let terminator = self.dialect.op(&mut self.file, dialect, "return", vec![]);
        let (location, operands) = (self.file.location(""), self.numbers_of(&body.results));
        self.file.op(OpHeader { location, operands: &operands, ..terminator });
    }

    fn instruction(&mut self, id: Id) {
        let graph = &self.program.graph;
        let (instruction, attributes) = (&graph[id], self.program.attributes(id));
        let header = match &instruction.op {
            Op::Constant(data) => self.dialect.constant(&mut self.file, self.program.shape(id), data),
            op => {
                self.dialect.op(&mut self.file, "stablehlo", op.stablehlo_name(instruction.operands.len()), attributes)
            }
        };
        let origin = instruction.origin.0 as usize;
        let location = *self.locations[origin].get_or_insert_with(|| self.file.location(graph.origin(id).1));
        let result_types: Indices = graph.results(id).map(|result| self.type_of(result)).collect();
        let (operands, regions) = (self.numbers_of(&instruction.operands), instruction.op.regions().len());
        self.file.op(OpHeader { location, result_types: &result_types, operands: &operands, regions, ..header });
    }

    fn type_of(&mut self, id: Id) -> usize {
        let shape = self.program.graph[id].shape as usize;
        *self.types[shape].get_or_insert_with(|| self.dialect.ty(&mut self.file, &self.program.shapes[shape]))
    }

    fn numbers_of(&self, values: &[Id]) -> Indices {
        values.iter().map(|id| self.numbers[id.index()]).collect()
    }
}

/// StableHLO itself. Its binary forms may change, so all but the constants is stored as text, each distinct piece once.
struct Plain<'p>(Printer<'p>);

impl Dialect for Plain<'_> {
    fn ty(&mut self, file: &mut Writer, ty: &TensorType) -> usize {
        file.text_type(ty.to_string().as_bytes())
    }

    fn op(
        &mut self,
        file: &mut Writer,
        dialect: &'static str,
        name: &'static str,
        all: Attributes,
    ) -> OpHeader<'static> {
        let mut header = OpHeader { name: file.op_name(dialect, name, false), ..OpHeader::default() };
        if !all.is_empty() {
            self.0.text.clear();
            header.dictionary = Some(file.text_attribute(&self.0.dictionary(&all).text));
        }
        header
    }

    fn constant(&mut self, file: &mut Writer, ty: &TensorType, data: &Bytes) -> OpHeader<'static> {
        let mut head = Encoded::of(builtin::DENSE);
        head.number(self.ty(file, ty));
        let value = file.attribute_with_blob("builtin", head, stored_elements(ty, data));
        let dictionary = Some(file.dictionary(&[("value", value)]));
        OpHeader { dictionary, ..self.op(file, "stablehlo", "constant", vec![]) }
    }
}
