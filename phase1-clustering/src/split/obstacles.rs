//! Why an op stays on the host, and the reasons that can be told without lowering it.

use std::fmt;

use tf_dialect::calls::{callee, functions_reached_from};
use tf_dialect::prelude::*;
use tf_dialect::table::{Backend, kernel_gap};

use super::Runner;
use super::outline::Sizes;

/// Why an op is in no cluster.
#[derive(Clone, Debug)]
pub enum Reason {
    /// The host keeps it, and each cluster that needs it gets a copy or takes it as an operand.
    Constant,
    /// It is not one of TensorFlow's own ops.
    Custom,
    /// Phase 2 has no rule for it.
    NoRule,
    /// It takes or gives values of this type.
    Holds(DType),
    /// It makes bad input fail, which an XLA program cannot.
    Check,
    /// XLA would draw other numbers.
    Random,
    /// It finds a variable, a table or the like by name, or talks to other devices.
    SharedState,
    /// It updates a variable in one step, where a cluster would read it and write it back.
    Accumulates,
    /// It chooses a branch by the sizes, and a program asserts of those what any of its branches needs.
    BranchesOnSizes,
    /// Its result, and all that follows, would be stored as if one row held every value of a ragged tensor.
    LooseBound,
    /// It holds StableHLO already.
    Compiled,
    /// TensorFlow's runtime could not compile it.
    NoKernel,
    /// It is a branch, a loop or a call, and the named op in it has a reason.
    Contains(String, Box<Reason>),
    /// It makes or uses a list or a handle, and not all ops that do so fit one cluster.
    SharesList,
    /// Its rule has refused it.
    Refused(Error),
    /// Its cluster cannot be lowered, for a cause that is no single op's.
    WithCluster(String),
    /// It and its neighbours would gain less than a cluster costs.
    TooLittleWork,
}

impl Reason {
    /// The error, if the op is refused because it would most likely fail on the host too.
    pub fn as_fault_of_the_graph(&self) -> Option<&Error> {
        match self {
            Reason::Refused(error) if error.diagnostics().iter().all(phase2_lowering::blames_the_graph) => Some(error),
            _ => None,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Reason::Constant => f.write_str("it is a constant"),
            Reason::Custom => f.write_str("it is a custom op"),
            Reason::NoRule => f.write_str("it has no lowering to XLA"),
            Reason::Holds(dtype) => write!(f, "it works on values of type {}", dtype.name()),
            Reason::Check => f.write_str("it makes bad input fail, which an XLA program cannot"),
            Reason::Random => f.write_str("XLA would draw other random numbers"),
            Reason::SharedState => f.write_str("it uses state that TensorFlow's runtime holds"),
            Reason::Accumulates => f.write_str("in a cluster, concurrent calls could lose its update"),
            Reason::BranchesOnSizes => f.write_str("it branches on sizes, which need not suit every branch"),
            Reason::LooseBound => f.write_str("a cluster would have to make room for far more than it gives"),
            Reason::Compiled => f.write_str("it is StableHLO already"),
            Reason::NoKernel => f.write_str("TensorFlow has no XLA kernel for it, which XlaLaunch needs"),
            Reason::Contains(op, reason) => write!(f, "it holds a {op}: {reason}"),
            Reason::SharesList => f.write_str("it shares a list or a handle with an op outside its cluster"),
            Reason::Refused(error) => f.write_str(&error.diagnostics()[0].sentence()),
            Reason::WithCluster(cause) => write!(f, "its cluster cannot be lowered: {cause}"),
            Reason::TooLittleWork => f.write_str("it is too little work for a cluster of its own"),
        }
    }
}

/// Whether the op is there to fail on bad values, which its lowering leaves out.
pub fn is_check(op: Op) -> bool {
    matches!(op.kind(), Kind::Assert | Kind::CheckNumerics | Kind::CheckNumericsV2)
}

/// Whether no program can hold the op. The message of an assertion does not count, since lowering drops it.
pub fn is_only_for_hosts(op: Op) -> bool {
    op.is_tf() && !op.is(Kind::Const) && !is_check(op) && own_reason(op, Runner::User).is_some()
}

/// A call of a `jit_compile` function. TensorFlow runs all of that on XLA, so it is kept in one piece.
pub fn is_compiled_call<'s>(symbols: &SymbolTable<'s>, op: Op<'s>) -> bool {
    callee(symbols, op).is_some_and(|func| op.flag(names::MUST_COMPILE) || func.flag(names::FUNCTION_MUST_COMPILE))
}

/// The function that the op has the host run as it is, and that may therefore have clusters of its own.
pub fn plain_callee<'s>(symbols: &SymbolTable<'s>, op: Op<'s>) -> Option<Func<'s>> {
    let func = if op.is(Kind::BatchFunction) { symbols.callee(op, "f") } else { callee(symbols, op) };
    func.filter(|func| !func.is_declaration() && !is_compiled_call(symbols, op))
}

/// What keeps an op on the host, whatever its operands are.
pub fn of<'s>(symbols: &SymbolTable<'s>, sizes: &Sizes<'s>, op: Op<'s>, runner: Runner) -> Option<Reason> {
    if op.is(Kind::Const) {
        return Some(Reason::Constant);
    }
    if runner == Runner::XlaCallModule && accumulates(op.kind()) {
        return Some(Reason::Accumulates);
    }
    if runner == Runner::XlaCallModule && matches!(op.kind(), Kind::RaggedTensorToTensor | Kind::RaggedGather) {
        return Some(Reason::LooseBound);
    }
    let is_branch = matches!(op.kind(), Kind::IfRegion | Kind::CaseRegion);
    if runner == Runner::XlaCallModule && is_branch && sizes.include(op.operand(0)) && op.find(is_check).is_none() {
        return Some(Reason::BranchesOnSizes);
    }
    own_reason(op, runner).or_else(|| inner_reason(symbols, op, runner))
}

fn inner_reason<'s>(symbols: &SymbolTable<'s>, op: Op<'s>, runner: Runner) -> Option<Reason> {
    if is_compiled_call(symbols, op) || op.num_regions() == 0 && !op.kind().has(Traits::NAMES_FUNCTIONS) {
        return None;
    }
    let funcs = functions_reached_from(symbols, op);
    let bodies = [op].into_iter().chain(funcs.into_iter().map(Func::op));
    let is_obstacle = |inner: Op| inner.is_tf() && !inner.is(Kind::Const) && own_reason(inner, runner).is_some();
    let inner = bodies.into_iter().find_map(|body| body.find(is_obstacle))?;
    Some(Reason::Contains(inner.name().to_string(), Box::new(own_reason(inner, runner)?)))
}

pub fn own_reason(op: Op, runner: Runner) -> Option<Reason> {
    let kind = op.kind();
    let has_host = runner != Runner::User;
    if kind == Kind::Unknown {
        return Some(Reason::Custom);
    }
    if has_host && is_check(op) {
        return Some(Reason::Check);
    }
    // StableHLO has a quantized tensor as plain integers, which TensorFlow would not take for it.
    let is_for_host = |dtype: &DType| *dtype == DType::String || has_host && dtype.is_quantized();
    if let Some(dtype) = op.operand_types().chain(op.result_types()).map(TfType::dtype).find(is_for_host) {
        return Some(Reason::Holds(dtype));
    }
    if kind.has(Traits::TERMINATOR) {
        None
    } else if !phase2_lowering::has_rule(kind) {
        Some(Reason::NoRule)
    } else if !has_host {
        None
    } else if phase2_lowering::is_random(kind) {
        Some(Reason::Random)
    } else if kind.def().attr("shared_name").is_some()
        || !kind.def().state.is_empty()
        || kind == Kind::VarIsInitializedOp
    {
        Some(Reason::SharedState)
    } else if runner == Runner::XlaCallModule && kind == Kind::XlaCallModule {
        Some(Reason::Compiled)
    } else if runner == Runner::XlaLaunch && op.is_tf() && kernel_gap(op, Backend::Cpu).is_some() {
        Some(Reason::NoKernel)
    } else {
        None
    }
}

fn accumulates(kind: Kind) -> bool {
    use Kind::*;
    matches!(
        kind,
        AssignAddVariableOp
            | AssignSubVariableOp
            | ResourceScatterAdd
            | ResourceScatterDiv
            | ResourceScatterMax
            | ResourceScatterMin
            | ResourceScatterMul
            | ResourceScatterSub
            | ResourceScatterUpdate
            | ResourceScatterNdAdd
            | ResourceScatterNdMax
            | ResourceScatterNdMin
            | ResourceScatterNdSub
            | ResourceScatterNdUpdate
    )
}
