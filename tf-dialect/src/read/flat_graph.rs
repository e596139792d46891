//! Reads a graph of single-op islands straight into a list of its live ops.
//!
//! Compilation begins by pruning each graph and dissolving its islands, so building them, two more ops and a block for
//! each node, is most of the cost of reading and all wasted. Anything unusual is an error here, upon which the caller
//! reads the text again in the ordinary way.
//!
//! A quarter of the nodes are constants, most of them copies that canonicalization would merge, and those are not built.

use std::ops::Range;

use ir::{Builder, Error, Few, Loc, Map, Op, Result, Value};

use super::Reader;
use super::node_scan::{Batch, Input, Line, Scanner};
use super::ops::remembered_part;
use super::scope::Operand;
use crate::{TfOp, TfType, names};

/// Few enough to stay in the cache between their scan and their building, and enough to be worth waking a thread.
const NODES_PER_BATCH: usize = 512;

struct Node<'s> {
    op: Op<'s>,
    /// Its control inputs, as positions in the list of all edges.
    controls: Range<usize>,
}

/// The nodes that are built so far.
#[derive(Default)]
struct Graph<'a, 's> {
    nodes: Vec<Node<'s>>,
    /// For each line, the position of its node. Equal constants have the same.
    of_lines: Vec<usize>,
    edges: Vec<usize>,
    /// The position of each constant, by its text and its control inputs.
    constants: Map<(&'a [u8], Few<usize>), usize>,
}

enum Resolved<'s> {
    Value(Value<'s>),
    /// That of the node at this position.
    Control(usize),
}

impl<'a, 's> Reader<'a, 's> {
    /// Reads what follows `tf_executor.graph`, and returns the fetched values.
    pub fn flat_graph(&mut self, position: Builder<'s>, is_root: fn(Op) -> bool) -> Result<Vec<Value<'s>>> {
        self.expect("{")?;
        let (cx, mut graph) = (self.cx, Graph::default());
        let start = (self.at, self.line_and_column(self.at).0);
        let mut scanner = Scanner::new(self.source.text, start, self.scope.names()).ok_or_else(unusual)?;
        let (mut batch, mut next) = (Batch::default(), Batch::default());
        scanner.scan(&mut batch, NODES_PER_BATCH).ok_or_else(unusual)?;
        let (outputs, end) = loop {
            let mut build =
                || batch.lines.iter().try_for_each(|line| self.flat_node(position, &mut graph, line, &batch.inputs));
            if let Some(fetch) = batch.fetch.clone() {
                build()?;
                break fetch;
            }
            let mut scanned = None;
            rayon::in_place_scope(|tasks| {
                tasks.spawn(|_| scanned = scanner.scan(&mut next, NODES_PER_BATCH));
                build()
            })?;
            scanned.ok_or_else(unusual)?;
            std::mem::swap(&mut batch, &mut next);
        };

        let (mut fetched, mut awaited) = (Vec::new(), Vec::new());
        for &output in &batch.inputs[outputs.clone()] {
            match self.resolve(&graph, output)? {
                Resolved::Value(value) if awaited.is_empty() => fetched.push(value),
                // Controls come after all values.
                Resolved::Value(_) => return Err(unusual()),
                Resolved::Control(node) => awaited.push(node),
            }
        }
        self.at = end;
        if !outputs.is_empty() {
            self.expect(":")?;
            let controls = std::iter::repeat_n(crate::types::control(cx), awaited.len());
            if !fetched.iter().map(|value| value.ty()).chain(controls).eq(self.separated(Reader::ty)?) {
                return Err(unusual());
            }
        } else if !self.scope.may_prune {
            // A session's whole graph keeps its islands, since any of them may be fetched.
            return Err(unusual());
        }
        self.stated_location()?;
        self.expect("}")?;
        self.stated_location()?;

        if self.scope.may_prune {
            // This use keeps the fetched values alive.
            let fetch = position.op(crate::Kind::Fetch).operands(fetched.iter().copied()).build();
            prune(&graph, awaited, is_root);
            fetch.erase();
        }
        Ok(fetched)
    }

    fn flat_node(
        &mut self,
        position: Builder<'s>,
        graph: &mut Graph<'a, 's>,
        line: &Line,
        inputs: &[Input],
    ) -> Result<()> {
        let mut controls = Few::new();
        for &input in &inputs[line.controls.clone()] {
            let Resolved::Control(node) = self.resolve(graph, input)? else { return Err(unusual()) };
            controls.push(node);
        }
        let text = self.source.text;
        let (name, tail) = (&text[line.name.clone()], remembered_part(&text[line.tail.clone()]));
        let key = (name == b"tf.Const" && line.operands.is_empty()).then(|| (tail, controls.clone()));
        let tail_end = line.tail.start + tail.len();
        let node = match key.as_ref().and_then(|key| graph.constants.get(key)) {
            Some(&earlier) => {
                self.at = tail_end;
                self.stated_location()?;
                earlier
            }
            None => {
                let op = self.wrapped_op(position, graph, line, tail, inputs)?;
                if let Some(key) = key.filter(|_| self.at == tail_end && may_be_shared(op)) {
                    graph.constants.insert(key, graph.nodes.len());
                }
                self.apply_stated_location(op)?;
                graph.nodes.push(Node { op, controls: graph.edges.len()..graph.edges.len() + controls.len() });
                graph.edges.extend_from_slice(&controls);
                graph.nodes.len() - 1
            }
        };
        graph.of_lines.push(node);
        let has_all_names = line.named == 0 || line.named as usize == graph.nodes[node].op.num_results() + 1;
        if has_all_names && self.offset() == line.next { Ok(()) } else { Err(unusual()) }
    }

    fn wrapped_op(
        &mut self,
        position: Builder<'s>,
        graph: &Graph<'a, 's>,
        line: &Line,
        tail: &'a [u8],
        inputs: &[Input],
    ) -> Result<Op<'s>> {
        let b = position.at(Loc::file(self.file, line.position.0, line.position.1));
        self.at = line.name.start - 1;
        let name = match self.known_names.get(&self.source.text[line.name.clone()]) {
            Some(&known) => known,
            None => self.op_name()?,
        };
        let mut operands = Few::<Operand>::new();
        for &input in &inputs[line.operands.clone()] {
            let Resolved::Value(value) = self.resolve(graph, input)? else { return Err(unusual()) };
            operands.push((value, input.offset));
        }
        self.at = line.tail.start;
        let op = self.generic_op_with(b, name, &operands, tail)?;
        // References mean a session graph, whose islands are needed.
        if op.num_regions() > 0 || op.result_types().any(TfType::is_ref) {
            return Err(unusual());
        }
        Ok(op)
    }

    #[inline]
    fn resolve(&mut self, graph: &Graph<'a, 's>, input: Input) -> Result<Resolved<'s>> {
        let Some(output) = input.output else {
            self.at = input.offset;
            return Ok(Resolved::Value(self.operand()?.0));
        };
        let (node, index) = (graph.of_lines[output.node as usize], output.index as usize);
        let op = graph.nodes[node].op;
        Ok(if index < op.num_results() { Resolved::Value(op.result(index)) } else { Resolved::Control(node) })
    }
}

/// Nobody sees this error.
fn unusual() -> Error {
    Error::new("the graph is not plain")
}

/// Whether a constant's users may have one op for all.
fn may_be_shared(constant: Op) -> bool {
    let marks = [names::XLA_SHARDING, names::XLA_SHARDING_V2, names::OUTSIDE_COMPILATION];
    constant.device().is_none() && !marks.into_iter().any(|mark| constant.has_attr(mark))
}

fn prune(Graph { nodes, edges, .. }: &Graph, fetched_controls: Vec<usize>, is_root: fn(Op) -> bool) {
    let mut awaited = vec![false; nodes.len()];
    for node in fetched_controls {
        awaited[node] = true;
    }
    for (index, Node { op, controls }) in nodes.iter().enumerate().rev() {
        if awaited[index] || !op.is_unused() || is_root(*op) {
            for &earlier in &edges[controls.clone()] {
                awaited[earlier] = true;
            }
        } else {
            op.erase();
        }
    }
}
