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
    is_fully_generic: bool,
}

impl Program {
    /// Streams the program, so that large constants are never held as text.
    pub fn write_stablehlo(&self, sink: &mut dyn Write) -> io::Result<()> {
        self.print(sink, false)
    }

    /// The whole text in memory. [`Program::write_stablehlo`] spares that for large constants.
    pub fn to_stablehlo(&self) -> String {
        self.text(false)
    }

    /// With even the function in generic form, for an MLIR that has loaded no dialect.
    pub fn to_generic_stablehlo(&self) -> String {
        self.text(true)
    }

    fn print(&self, sink: &mut dyn Write, is_fully_generic: bool) -> io::Result<()> {
        let types = self.shapes.iter().map(ToString::to_string).collect();
        Printer { program: self, text: Vec::with_capacity(2 * CHUNK), sink, types, is_fully_generic }.module()
    }

    fn text(&self, is_fully_generic: bool) -> String {
        let mut text = vec![];
        self.print(&mut text, is_fully_generic).expect("writing to memory cannot fail");
        String::from_utf8(text).expect("all other bytes are escaped")
    }
}

impl Printer<'_> {
    fn module(&mut self) -> io::Result<()> {
        let interface = &self.program.interface;
        self.put("module");
        if let Some(name) = &interface.name {
            self.put(" @").string(name.as_bytes());
        }
        let counts = [("mhlo.num_partitions", interface.partitions), ("mhlo.num_replicas", interface.replicas)];
        let counts: Vec<_> = counts.into_iter().filter_map(|(name, count)| Some((name, count?))).collect();
        if !counts.is_empty() {
            self.put(" attributes {")
                .list(counts, |p, (name, count)| p.put(name).put(" = ").int(count).put(" : i32"))
                .put("}");
        }
        self.put(" {\n");
        if self.is_fully_generic { self.generic_main() } else { self.main() }?;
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

    fn generic_main(&mut self) -> io::Result<()> {
        let (interface, main) = (&self.program.interface, &self.program.graph.regions[MAIN]);
        self.put("  \"func.func\"() ({\n  ^bb0(").list(&main.parameters, |p, &id| p.typed_value(id)).put("):\n");
        self.body(MAIN, 2, "func")?;
        self.put("  }) {sym_name = \"main\"")
            .key("function_type")
            .put("(")
            .list(&main.parameters, |p, &id| p.type_of(id));
        self.put(") -> (").list(&main.results, |p, &id| p.type_of(id)).put(")");
        for (name, ports, ids) in
            [("arg_attrs", &interface.parameters, &main.parameters), ("res_attrs", &interface.results, &main.results)]
        {
            self.key(name).put("[").list(0..ids.len(), |p, i| {
                let start = p.text.len();
                if p.port(ports.get(i)).text.len() == start { p.put("{}") } else { p }
            });
            self.put("]");
        }
        self.put("} : () -> ()\n");
        Ok(())
    }

    fn port(&mut self, port: Option<&Port>) -> &mut Self {
        let Some(port) = port else { return self };
        self.dictionary(|p| {
            if let Some(name) = &port.name {
                p.key("bridge.name").string(name.as_bytes());
            }
            if let Some(result) = port.shape_of {
                p.key("bridge.shape_of").int(result).put(" : i32");
            }
            if port.same_across_replicas {
                p.key("mhlo.is_same_data_across_replicas").put("true");
            }
            if let Some(sharding) = &port.sharding {
                p.key("mhlo.sharding").string(sharding.text.as_bytes());
            }
            if let Some(result) = port.aliased_result {
                p.key("tf.aliasing_output").int(result).put(" : i32");
            }
        });
        self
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
            _ => self.dictionary(|p| p.attributes(id)),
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

    /// Encloses the entries that `entries` starts with [`key`](Self::key), if there are any.
    pub fn dictionary(&mut self, entries: impl FnOnce(&mut Self)) {
        let start = self.text.len();
        entries(self);
        if self.text.len() > start {
            self.text[start..start + 2].copy_from_slice(b" {");
            self.put("}");
        }
    }

    pub fn key(&mut self, name: &str) -> &mut Self {
        self.put(", ").put(name).put(" = ")
    }

    fn indent(&mut self, depth: usize) -> &mut Self {
        self.text.resize(self.text.len() + 2 * depth, b' ');
        self
    }

    fn value(&mut self, id: Id) -> &mut Self {
        self.put("%").int(id.0)
    }

    fn type_of(&mut self, id: Id) -> &mut Self {
        self.text.extend_from_slice(self.types[self.program.graph[id].shape as usize].as_bytes());
        self
    }

    fn typed_value(&mut self, id: Id) -> &mut Self {
        self.value(id).put(": ").type_of(id)
    }
}
