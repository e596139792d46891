//! Typed views of the ops that give a program its structure. Each dereferences to its [`Op`], and assumes that the
//! op was verified.

use std::ops::{Deref, Range};

use ir::{Attr, Block, Op, Value};

use crate::{Kind, TfOp, TfType, names};

/// An op that is known to be of one kind, and so has that kind's accessors.
pub trait View<'s>: Copy + Deref<Target = Op<'s>> {
    /// The only kind that [`View::of`] accepts.
    const KIND: Kind;

    /// `None` if the op is of another kind.
    fn of(op: Op<'s>) -> Option<Self>;

    /// The op, without its view.
    fn op(self) -> Op<'s> {
        *self
    }
}

macro_rules! views {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
        pub struct $name<'s>(pub(crate) Op<'s>);

        impl<'s> View<'s> for $name<'s> {
            const KIND: Kind = Kind::$name;

            fn of(op: Op<'s>) -> Option<Self> {
                op.is(Self::KIND).then_some(Self(op))
            }
        }

        impl<'s> Deref for $name<'s> {
            type Target = Op<'s>;

            fn deref(&self) -> &Op<'s> {
                &self.0
            }
        }
    )*};
}

views! {
    /// `tf_executor.graph`: nodes that run in any order that their data and control edges allow.
    Graph,
    /// `tf_executor.island`: a node of ops that run in order. Its operands are controls, and so is its last result.
    Island,
    /// `tf_device.launch`: ops on one device.
    Launch,
    /// `tf_device.replicate`: a body that runs once for each replica.
    Replicate,
    /// `tf_device.parallel_execute`: regions that run at the same time; their results are concatenated.
    ParallelExecute,
}

impl<'s> Graph<'s> {
    /// The graph, if that is all that a function's body holds.
    pub fn of_body(body: Block) -> Option<Graph> {
        body.first().filter(|op| op.next() == body.last())?.view()
    }

    /// The `tf_executor.fetch` that ends the graph, and gives its results.
    pub fn fetch(self) -> Op<'s> {
        self.body().terminator()
    }
}

impl<'s> Island<'s> {
    /// The last result, which other nodes wait for.
    pub fn control(self) -> Value<'s> {
        self.result(self.num_results() - 1)
    }

    /// All results but the control.
    pub fn outputs(self) -> impl DoubleEndedIterator<Item = Value<'s>> + ExactSizeIterator + Clone {
        self.results().take(self.num_results() - 1)
    }

    /// The `tf_executor.yield` that ends the island, and gives its outputs.
    pub fn yielded(self) -> Op<'s> {
        self.body().terminator()
    }

    /// The only op, if the island yields exactly its results.
    pub fn wrapped(self) -> Option<Op<'s>> {
        only_op(self.body())
    }
}

impl<'s> Launch<'s> {
    /// Where the body runs; empty if it is not placed.
    pub fn device(self) -> &'s str {
        self.str_attr(names::DEVICE).unwrap_or_default()
    }

    /// The only op, if the launch returns exactly its results.
    pub fn wrapped(self) -> Option<Op<'s>> {
        only_op(self.body())
    }
}

impl<'s> Replicate<'s> {
    /// The number of replicas.
    pub fn n(self) -> usize {
        self.int_attr("n").unwrap_or(1) as usize
    }

    /// How many of the body's arguments differ between replicas; the rest are packed.
    pub fn num_replicated_args(self) -> usize {
        (self.num_operands() - self.body().num_args()) / (self.n() - 1)
    }

    /// Whether all replicas share one operand for this argument of the body.
    pub fn is_packed(self, arg: usize) -> bool {
        arg >= self.num_replicated_args()
    }

    /// The indices of the operands behind an argument of the body: one for each replica, or one if it is packed.
    pub fn operand_range(self, arg: usize) -> Range<usize> {
        let (n, replicated) = (self.n(), self.num_replicated_args());
        if arg < replicated {
            arg * n..(arg + 1) * n
        } else {
            replicated * (n - 1) + arg..replicated * (n - 1) + arg + 1
        }
    }

    /// The operands behind an argument of the body.
    pub fn operands_of(self, arg: usize) -> impl ExactSizeIterator<Item = Value<'s>> + Clone {
        self.operand_range(arg).map(move |index| self.operand(index))
    }

    /// What an argument of the body is in one replica.
    pub fn replica_operand(self, arg: usize, replica: usize) -> Value<'s> {
        let range = self.operand_range(arg);
        self.operand(if range.len() == 1 { range.start } else { range.start + replica })
    }

    /// The result that holds one replica's copy of a returned value.
    pub fn replica_result(self, returned: usize, replica: usize) -> Value<'s> {
        self.result(returned * self.n() + replica)
    }

    /// The device that an alias such as `TPU_REPLICATED_CORE_0` stands for in one replica.
    pub fn replica_device(self, alias: &str, replica: usize) -> Option<Attr<'s>> {
        self.attr("devices")?.get(ir::Name::new(self.cx(), alias))?.as_array()?.get(replica).copied()
    }

    /// Replaces the operands; the body's arguments must be made to match.
    pub fn set_inputs(self, replicated: &[Value], packed: &[Value]) {
        self.set_operands(replicated.iter().chain(packed).copied());
        self.set_attr(
            names::OPERAND_SEGMENT_SIZES,
            Attr::i32_array(self.cx(), &[replicated.len() as i32, packed.len() as i32]),
        );
    }
}

impl<'s> ParallelExecute<'s> {
    /// The results that a region returns.
    pub fn region_results(self, region: usize) -> impl ExactSizeIterator<Item = Value<'s>> + Clone {
        let count = |index| self.region(index).entry().terminator().num_operands();
        let start: usize = (0..region).map(count).sum();
        (start..start + count(region)).map(move |index| self.result(index))
    }

    /// What the regions return, in the order of the results.
    pub fn returned(self) -> impl Iterator<Item = Value<'s>> {
        self.blocks().flat_map(|block| block.terminator().operands())
    }
}

/// The only op of a block, if the terminator passes on exactly its results.
fn only_op(block: Block) -> Option<Op> {
    let op = block.first()?;
    let terminator = op.next().filter(|next| next.next().is_none())?;
    terminator.operands().eq(op.results()).then_some(op)
}

/// The op that a launch wraps, if `op` is such a launch and the op is of this kind.
pub fn launched(op: Op, kind: Kind) -> Option<Op> {
    op.view::<Launch>()?.wrapped().filter(|inner| inner.is(kind))
}

/// The launch that holds nothing but `op`.
pub fn launch_of(op: Op) -> Option<Launch> {
    op.parent()?.view::<Launch>().filter(|launch| launch.wrapped() == Some(op))
}

/// The operands of a `tf_executor` op that are not controls.
pub fn data_operands(op: Op<'_>) -> impl Iterator<Item = Value<'_>> + Clone {
    op.operands().filter(|value| !value.is_control())
}

/// The control operands of a `tf_executor` op.
pub fn control_operands(op: Op<'_>) -> impl Iterator<Item = Value<'_>> + Clone {
    op.operands().filter(|value| value.is_control())
}
