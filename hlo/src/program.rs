//! The stored form of a program.
//!
//! Every value is one entry of a flat list. An operand always precedes its user, and everything inside a region
//! precedes the instruction that owns the region, so one backward sweep finds what is live.

use crate::vhlo::Version;
use crate::{Dim, Formula, Op, TensorType};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A value, without the builder that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(pub(crate) u32);

impl Id {
    /// Values are numbered from 0, in the order they are made.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub(crate) type RegionId = usize;
pub(crate) const MAIN: RegionId = 0;

/// The source node that instructions were made for. Origins count up from 1; 0 is "none".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin(pub u32);

#[derive(Debug)]
pub(crate) struct Instruction {
    pub op: Op,
    pub operands: SmallVec<[Id; 4]>,
    /// Of the first result; the others are the entries that follow.
    pub shape: u32,
    pub results: u32,
    pub region: u32,
    pub origin: Origin,
}

#[derive(Debug, Default)]
pub(crate) struct Body {
    pub parameters: Vec<Id>,
    pub instructions: Vec<Id>,
    pub results: Vec<Id>,
    pub has_effect: bool,
    /// Whether the region may read nothing from outside but constants.
    pub isolated: bool,
    pub outer: RegionId,
    /// For the body of a loop: the most that it runs, if that is known. It means nothing once the builder is gone.
    pub iterations: Option<Dim>,
}

/// A sharding in both of XLA's forms.
#[derive(Debug)]
pub struct Sharding {
    /// As StableHLO's attributes hold it.
    pub text: String,
    /// As HLO holds it.
    pub proto: proto::xla::OpSharding,
}

/// What an instruction tells XLA besides its meaning.
#[derive(Clone, Debug, Default)]
pub struct Annotation {
    /// How its result is spread over the cores.
    pub sharding: Option<Arc<Sharding>>,
    /// Pairs of strings that XLA passes on to its backend.
    pub frontend_attributes: BTreeMap<String, String>,
}

/// What callers know of a parameter or a result.
#[derive(Clone, Debug, Default)]
pub struct Port {
    /// What the user's program calls it.
    pub name: Option<String>,
    /// How it is spread over the cores.
    pub sharding: Option<Arc<Sharding>>,
    /// For a parameter: the result that may reuse its buffer.
    pub aliased_result: Option<usize>,
    /// For a parameter: that every replica is given the same value.
    pub same_across_replicas: bool,
    /// For a result: the padded result whose true shape this is.
    pub shape_of: Option<usize>,
    /// What it stands for.
    pub role: Role,
    /// If any size that it is stored in is not a number: the formula for each, where there is one.
    pub symbolic_sizes: Vec<Option<Formula>>,
}

/// What a parameter or a result stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// An input, an output, or an output's true shape.
    #[default]
    Value,
    /// What a variable holds before the program runs, or after it.
    Variable,
    /// Whether every size that depends on data stayed within its bound.
    WithinBounds,
}

/// What a program tells its callers besides its types.
#[derive(Clone, Debug, Default)]
pub struct Interface {
    /// The name of the module.
    pub name: Option<String>,
    /// May be shorter than the parameters; so may `results` than the results.
    pub parameters: Vec<Port>,
    /// In the order of the results.
    pub results: Vec<Port>,
    /// How many copies of the program run side by side.
    pub replicas: Option<i64>,
    /// Over how many logical cores each copy is spread.
    pub partitions: Option<i64>,
}

#[derive(Debug, Default)]
pub(crate) struct Graph {
    pub instructions: Vec<Instruction>,
    pub regions: Vec<Body>,
    pub annotations: FxHashMap<Id, Annotation>,
    /// Each origin's kind of node, and where its name ends in `names`.
    pub origins: Vec<(&'static str, usize)>,
    pub names: String,
}

impl std::ops::Index<Id> for Graph {
    type Output = Instruction;

    fn index(&self, id: Id) -> &Instruction {
        &self.instructions[id.index()]
    }
}

impl Graph {
    pub fn results(&self, id: Id) -> impl ExactSizeIterator<Item = Id> + Clone + use<> {
        (id.0..id.0 + self[id].results).map(Id)
    }

    /// The kind and the name of the node an instruction was made for.
    pub fn origin(&self, id: Id) -> (&'static str, &str) {
        self.origin_named(self[id].origin)
    }

    /// Whether `inner` is `outer`, or lies within it.
    pub fn encloses(&self, outer: RegionId, mut inner: RegionId) -> bool {
        while inner > outer {
            inner = self.regions[inner].outer;
        }
        inner == outer
    }

    pub fn origin_named(&self, origin: Origin) -> (&'static str, &str) {
        match origin.0 as usize {
            0 => ("", ""),
            n => {
                let ((_, start), (op, end)) = (self.origins[n - 1], self.origins[n]);
                (op, &self.names[start..end])
            }
        }
    }

    pub fn has_effect(&self, op: &Op) -> bool {
        op.has_effect() || op.regions().iter().any(|&region| self.regions[region].has_effect)
    }

    /// Unlists the instructions that neither a result nor a side effect depends on.
    pub fn drop_dead_instructions(&mut self) {
        let live = self.live_instructions();
        for body in &mut self.regions {
            body.instructions.retain(|id| live[id.index()]);
        }
    }

    /// For each instruction, whether a result or a side effect depends on it.
    pub fn live_instructions(&self) -> Vec<bool> {
        let mut live = vec![false; self.instructions.len()];
        let mut live_regions = vec![false; self.regions.len()];
        let mut revive = |region: RegionId, live: &mut [bool]| {
            if !std::mem::replace(&mut live_regions[region], true) {
                let body = &self.regions[region];
                for result in &body.results {
                    live[result.index()] = true;
                }
                for id in body.instructions.iter().filter(|&&id| body.has_effect && self.has_effect(&self[id].op)) {
                    live[id.index()] = true;
                }
            }
        };
        revive(MAIN, &mut live);
        for (index, instruction) in self.instructions.iter().enumerate().rev() {
            if live[index] {
                for operand in &instruction.operands {
                    live[operand.index()] = true;
                }
                for &region in instruction.op.regions() {
                    revive(region, &mut live);
                }
            }
        }
        for (is_live, instruction) in live.iter_mut().zip(&self.instructions) {
            *is_live &= live_regions[instruction.region as usize];
        }
        live
    }
}

/// A finished, well-typed program with one entry point.
#[derive(Debug)]
pub struct Program {
    pub(crate) graph: Graph,
    pub(crate) shapes: Vec<TensorType>,
    pub(crate) interface: Interface,
    pub(crate) version: Version,
}

impl Program {
    pub(crate) fn shape(&self, id: Id) -> &TensorType {
        &self.shapes[self.graph[id].shape as usize]
    }

    /// Whether a parameter has a size that is not a number. HLO cannot express such a program.
    pub fn has_symbols(&self) -> bool {
        self.parameter_shapes().any(|shape| !shape.is_valid())
    }

    /// What was given to [`Builder::finish`](crate::Builder::finish).
    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// The types that a caller must pass, in order.
    pub fn parameter_shapes(&self) -> impl ExactSizeIterator<Item = &TensorType> {
        self.graph.regions[MAIN].parameters.iter().map(|&id| self.shape(id))
    }

    /// The types that a caller gets back, in order.
    pub fn result_shapes(&self) -> impl ExactSizeIterator<Item = &TensorType> {
        self.graph.regions[MAIN].results.iter().map(|&id| self.shape(id))
    }
}
