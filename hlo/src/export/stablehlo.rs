//! StableHLO text, with ops in MLIR's generic form. Each op's location is the name of its source node.

use crate::program::{MAIN, RegionId};
use crate::{Id, Op, Port, Program};
use std::io::{self, Write};

/// Text is handed to the sink in pieces of about this many bytes.
pub(super) const CHUNK: usize = 1 << 16;

pub(super) struct Printer<'a> {
    pub program: &'a Program,
    pub text: Vec<u8>,
    sink: &'a mut dyn Write,
    /// Each shape's text.
    types: Vec<String>,
}

impl Program {
    /// Streams the program, so that large constants are never held as text.
    pub fn write_stablehlo(&self, sink: &mut dyn Write) -> io::Result<()> {
        Printer::new(self, sink).module()
    }

    /// The whole text in memory. [`Program::write_stablehlo`] spares that for large constants.
    pub fn to_stablehlo(&self) -> String {
        let mut text = vec![];
        self.write_stablehlo(&mut text).expect("writing to memory cannot fail");
        String::from_utf8(text).expect("all other bytes are escaped")
    }
}

impl<'a> Printer<'a> {
    pub fn new(program: &'a Program, sink: &'a mut dyn Write) -> Self {
        let types = program.shapes.iter().map(ToString::to_string).collect();
        Printer { program, text: Vec::with_capacity(2 * CHUNK), sink, types }
    }

    fn module(&mut self) -> io::Result<()> {
        self.put("module");
        if let Some(name) = &self.program.interface.name {
            self.put(" @").string(name.as_bytes());
        }
        let attributes = self.program.module_attributes();
        if !attributes.is_empty() {
            self.put(" attributes ").dictionary(&attributes);
        }
        self.put(" {\n").main()?;
        self.put("}\n");
        self.flush()
    }

    fn main(&mut self) -> io::Result<()> {
        let (interface, main) = (&self.program.interface, &self.program.graph.regions[MAIN]);
        self.put("  func.func @main(");
        self.list(main.parameters.iter().enumerate(), |p, (i, &id)| {
            p.typed_value(id).port(interface.parameters.get(i))
        });
        self.put(") -> (");
        self.list(main.results.iter().enumerate(), |p, (i, &id)| p.type_of(id).port(interface.results.get(i)));
        self.put(") {\n").body(MAIN, 2, "func")?;
        self.put("  }\n");
        Ok(())
    }

    fn port(&mut self, port: Option<&Port>) -> &mut Self {
        self.optional_dictionary(&port.map(Port::attributes).unwrap_or_default())
    }

    fn body(&mut self, region: RegionId, depth: usize, dialect: &str) -> io::Result<()> {
        let body = &self.program.graph.regions[region];
        for &id in &body.instructions {
            self.instruction(id, depth)?;
            if self.text.len() >= CHUNK {
                self.flush()?;
            }
        }
        self.indent(depth).put("\"").put(dialect).put(".return\"(").list(&body.results, |p, &id| p.value(id));
        self.put(") : (").list(&body.results, |p, &id| p.type_of(id)).put(") -> ()\n");
        Ok(())
    }

    fn instruction(&mut self, id: Id, depth: usize) -> io::Result<()> {
        let graph = &self.program.graph;
        let (instruction, results) = (&graph[id], graph.results(id));
        self.indent(depth).list(results.clone(), Self::value).put(if results.len() > 0 { " = " } else { "" });
        self.put("\"stablehlo.").put(instruction.op.stablehlo_name(instruction.operands.len()));
        self.put("\"(").list(&instruction.operands, |p, &id| p.value(id)).put(")");
        let regions = instruction.op.regions();
        for (i, &region) in regions.iter().enumerate() {
            self.put(if i == 0 { " ({\n" } else { ", {\n" });
            let parameters = &graph.regions[region].parameters;
            if !parameters.is_empty() {
                self.indent(depth).put("^bb0(").list(parameters, |p, &id| p.typed_value(id)).put("):\n");
            }
            self.body(region, depth + 1, "stablehlo")?;
            self.indent(depth).put(if i + 1 == regions.len() { "})" } else { "}" });
        }
        match &instruction.op {
            Op::Constant(data) => {
                let shape = self.program.shape(id);
                self.put(" {value = dense<").literal(shape, data)?;
                self.put("> : ").type_of(id).put("}");
            }
            _ => {
                self.optional_dictionary(&self.program.attributes(id));
            }
        }
        self.put(" : (").list(&instruction.operands, |p, &id| p.type_of(id)).put(") -> ");
        match results.len() {
            1 => self.type_of(id),
            _ => self.put("(").list(results, Self::type_of).put(")"),
        };
        match graph.origin(id).1 {
            "" => self.put("\n"),
            name => self.put(" loc(").string(name.as_bytes()).put(")\n"),
        };
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.sink.write_all(&self.text)?;
        self.text.clear();
        Ok(())
    }

    #[inline]
    pub fn put(&mut self, text: &str) -> &mut Self {
        self.text.extend_from_slice(text.as_bytes());
        self
    }

    pub fn int(&mut self, int: impl itoa::Integer) -> &mut Self {
        self.put(itoa::Buffer::new().format(int))
    }

    pub fn string(&mut self, bytes: &[u8]) -> &mut Self {
        let is_plain = |byte: &u8| (b' '..=b'~').contains(byte) & (*byte != b'"') & (*byte != b'\\');
        self.put("\"");
        if bytes.iter().fold(true, |plain, byte| plain & is_plain(byte)) {
            self.text.extend_from_slice(bytes);
        } else {
            for byte in bytes {
                if is_plain(byte) {
                    self.text.push(*byte)
                } else {
                    self.put("\\").put(&const_hex::encode_upper([*byte]));
                }
            }
        }
        self.put("\"")
    }

    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut item: impl FnMut(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        for (i, each) in items.into_iter().enumerate() {
            item(if i > 0 { self.put(", ") } else { self }, each);
        }
        self
    }

    fn indent(&mut self, depth: usize) -> &mut Self {
        self.text.resize(self.text.len() + 2 * depth, b' ');
        self
    }

    fn value(&mut self, id: Id) -> &mut Self {
        self.put("%").int(id.0)
    }

    pub fn type_of(&mut self, id: Id) -> &mut Self {
        self.text.extend_from_slice(self.types[self.program.graph[id].shape as usize].as_bytes());
        self
    }

    fn typed_value(&mut self, id: Id) -> &mut Self {
        self.value(id).put(": ").type_of(id)
    }
}
