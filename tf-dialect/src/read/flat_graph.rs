//! Reads a graph of single-op islands straight into a list of its live ops.
//!
//! Compilation begins by pruning each graph and dissolving its islands, so building them, two more ops and a block for
//! each node, is most of the cost of reading and all wasted. Anything unusual is an error here, upon which the caller
//! reads the text again in the ordinary way.
//!
//! A quarter of the nodes are constants, most of them copies that canonicalization would merge, and those are not built.

use std::ops::Range;

use ir::{Builder, Few, Map, Op, Result, Value};

use super::Reader;
use super::ops::ResultNames;
use super::scope::Named;
use crate::{TfOp, TfType, names};

/// The length of a short line, from which the number of nodes is estimated.
const USUAL_NODE_BYTES: usize = 200;

struct Node<'s> {
    op: Op<'s>,
    /// Its control inputs, as positions in the list of all edges.
    controls: Range<usize>,
}

impl<'a, 's> Reader<'a, 's> {
    /// Reads what follows `tf_executor.graph`, and returns the fetched values.
    pub fn flat_graph(&mut self, position: Builder<'s>, is_root: fn(Op) -> bool) -> Result<Vec<Value<'s>>> {
        self.expect("{")?;
        let outer_names = self.scope.mark();
        let expected = memchr::memmem::find(self.rest(), b"tf_executor.fetch").unwrap_or(0) / USUAL_NODE_BYTES;
        self.scope.reserve(2 * expected);
        let (mut nodes, mut edges) = (Vec::<Node>::with_capacity(expected), Vec::new());
        // The node of each constant, by its text and its control inputs.
        let mut constants = Map::<(&[u8], Few<usize>), usize>::default();
        while !self.eat_word("tf_executor.fetch") {
            let (names, first_edge) = (self.result_names()?, edges.len());
            let start = self.offset();
            let b = position.at(self.loc_at(start));
            self.expect("tf_executor.island")?;
            if self.eat("(") {
                while self.sees(b'%') || self.eat(",") {
                    edges.push(self.node_output()?.err().ok_or_else(|| self.expected("a control"))?);
                }
                self.expect(")")?;
            }
            self.expect_word("wraps")?;
            let text_start = self.offset();
            let constant = self
                .rest()
                .starts_with(b"\"tf.Const\"()")
                .then(|| (self.rest_of_line(), Few::from_slice(&edges[first_edge..])));
            if let Some((key, &first)) = constant.as_ref().and_then(|key| constants.get_key_value(key)) {
                self.at += key.0.len();
                self.stated_location()?;
                self.define_node(&names, nodes[first].op, first)?;
                continue;
            }
            let op = self.generic_op(b)?;
            if let Some(key) = constant.filter(|(text, _)| self.at == text_start + text.len() && may_be_shared(op)) {
                constants.insert(key, nodes.len());
            }
            self.apply_stated_location(op)?;
            // References mean a session graph, whose islands are needed.
            if op.num_regions() > 0 || op.result_types().any(TfType::is_ref) {
                return Err(self.expected("a plain op"));
            }
            self.define_node(&names, op, nodes.len())?;
            nodes.push(Node { op, controls: first_edge..edges.len() });
        }

        let outputs = if self.sees(b'%') { self.separated(Reader::node_output)? } else { Vec::new() };
        let types = if outputs.is_empty() {
            Vec::new()
        } else {
            self.expect(":")?;
            self.separated(Reader::ty)?
        };
        let actual =
            outputs.iter().map(|output| output.map_or_else(|_| crate::types::control(position.cx()), Value::ty));
        if !actual.eq(types) || !outputs.is_sorted_by_key(Result::is_err) {
            return Err(self.expected("the types of the fetched values"));
        }
        // A session's whole graph keeps its islands, since any of them may be fetched.
        if outputs.is_empty() && !self.scope.may_prune {
            return Err(self.expected("a fetched value"));
        }
        self.stated_location()?;
        self.expect("}")?;
        self.stated_location()?;
        self.scope.forget_since(outer_names);

        let fetched: Vec<Value> = outputs.iter().copied().flatten().collect();
        if self.scope.may_prune {
            // This use keeps the fetched values alive.
            let fetch = position.op(crate::Kind::Fetch).operands(fetched.iter().copied()).build();
            prune(&nodes, &edges, outputs.iter().filter_map(|output| output.err()), is_root);
            fetch.erase();
        }
        Ok(fetched)
    }

    /// An island has its op's results and then a control.
    fn define_node(&mut self, names: &ResultNames<'a>, op: Op<'s>, node: usize) -> Result<()> {
        self.define_groups(
            names,
            || op.loc(),
            op.num_results() + 1,
            |first, count| Named::Node { op, first, count, node: node as u32 },
        )
    }
}

/// Whether a constant's users may have one op for all.
fn may_be_shared(constant: Op) -> bool {
    let marks = [names::XLA_SHARDING, names::XLA_SHARDING_V2, names::OUTSIDE_COMPILATION];
    constant.device().is_none() && !marks.into_iter().any(|mark| constant.has_attr(mark))
}

fn prune(nodes: &[Node], edges: &[usize], fetched_controls: impl Iterator<Item = usize>, is_root: fn(Op) -> bool) {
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
