//! What instructions tell XLA besides their meaning: shardings and frontend attributes.

use super::{Builder, Value};
use crate::{Annotation, Id, Op};

/// A point in the region being built.
#[derive(Clone, Copy)]
pub struct Mark {
    next_id: usize,
    listed: usize,
}

impl Annotation {
    /// Takes from `other` what this does not state.
    fn complete(&mut self, other: &Annotation) {
        if self.sharding.is_none() {
            self.sharding.clone_from(&other.sharding);
        }
        for (name, value) in &other.frontend_attributes {
            self.frontend_attributes.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
}

/// Constants are shared among nodes, and joining tokens is no work for any device.
fn takes_annotations(op: &Op) -> bool {
    !matches!(op, Op::Constant(_) | Op::AfterAll | Op::Parameter | Op::ExtraResult | Op::Dynamic(_))
}

impl Builder {
    /// The present point in the program, so that what is emitted after it can be annotated.
    pub fn mark(&self) -> Mark {
        let graph = self.graph.borrow();
        Mark { next_id: graph.instructions.len(), listed: graph.regions[self.region.get()].instructions.len() }
    }

    /// Annotates what the region has gained since `mark`. What an instruction already states stays.
    pub fn annotate_since(&self, mark: Mark, annotation: &Annotation) {
        let graph = &mut *self.graph.borrow_mut();
        for &id in &graph.regions[self.region.get()].instructions[mark.listed..] {
            if takes_annotations(&graph.instructions[id.index()].op) {
                graph.annotations.entry(id).or_default().complete(annotation);
            }
        }
    }

    fn has_sharding(&self, id: Id) -> bool {
        self.graph.borrow().annotations.get(&id).is_some_and(|annotation| annotation.sharding.is_some())
    }
}

impl Value<'_> {
    /// Annotates the instruction that makes this value. What it already states stays.
    pub fn annotate(self, annotation: Annotation) -> Self {
        self.b.graph.borrow_mut().annotations.entry(self.id).or_default().complete(&annotation);
        self
    }

    /// Whether an instruction made since `mark` gives this value alone, and has no sharding yet.
    pub fn is_open_to_sharding(self, mark: Mark) -> bool {
        let instruction = &self.b.graph.borrow()[self.id];
        let is_plain = takes_annotations(&instruction.op) && !matches!(instruction.op, Op::While(_) | Op::Case(_));
        self.id.index() >= mark.next_id && is_plain && instruction.results == 1 && !self.b.has_sharding(self.id)
    }
}
