//! Which ops TensorFlow's runtime can compile with XLA. That is what counts inside `_TPUCompileMlir` and `XlaLaunch`,
//! whatever phase 2 can lower.

use std::fmt;

use ir::{Op, Value};

use super::{ArgDef, Kind, Traits};
use crate::{DType, TfOp, TfType};

/// A kind of device that TensorFlow compiles for.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Backend {
    /// The device `XLA_CPU_JIT`.
    Cpu,
    /// The device `XLA_GPU_JIT`.
    Gpu,
    /// The device `XLA_TPU_JIT`.
    Tpu,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(["CPU", "GPU", "TPU"][*self as usize])
    }
}

/// The types that an op's XLA kernels take for one of its type attributes.
#[derive(Debug)]
pub struct KernelTypes {
    /// The name of the type attribute, such as `T`.
    pub attr: &'static str,
    /// For each [`Backend`], bit `n` is set if `DataType` `n` is taken.
    pub dtypes: [u64; 3],
}

/// Why TensorFlow's runtime cannot compile an op.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum KernelGap {
    /// The op has none on this backend, for any type.
    NoKernel,
    /// The op has a kernel, but not for this type.
    Type(DType),
}

/// What keeps TensorFlow's runtime from compiling a `tf` op, if anything does.
pub fn kernel_gap(op: Op, backend: Backend) -> Option<KernelGap> {
    use Kind::*;
    let kind = op.kind();
    // The first become calls again on export. The kernel of an assertion drops it, with the constants that it prints.
    if matches!(kind, CaseRegion | IfRegion | WhileRegion | Yield | LegacyCall | Assert | Const) {
        return None;
    }
    if backend == Backend::Tpu && kind.has(Traits::ONLY_FOR_TPU) {
        return None;
    }
    if !kind.has(Traits::XLA_KERNEL) {
        return Some(KernelGap::NoKernel);
    }
    kind.def().kernel_types.iter().find_map(|limit| refused_type(op, limit, backend)).map(KernelGap::Type)
}

fn refused_type(op: Op, limit: &KernelTypes, backend: Backend) -> Option<DType> {
    let is_refused = |value: &Value| limit.dtypes[backend as usize] >> (value.dtype() as u8) & 1 == 0;
    // Nearly always every type is fine, and it need not be worked out which values the attribute is about.
    if !op.operands().chain(op.results()).any(|value| is_refused(&value)) {
        return None;
    }
    let def = op.kind().def();
    let is_typed_by_it = |arg: &ArgDef| limit.attr == arg.type_attr || limit.attr == arg.type_list_attr;
    let inputs = def.inputs.iter().zip(op.operand_segments()?).filter(|(arg, _)| is_typed_by_it(arg));
    let outputs = def.outputs.iter().zip(op.result_segments()?).filter(|(arg, _)| is_typed_by_it(arg));
    let operands = inputs.flat_map(|(_, range)| range).map(|index| op.operand(index));
    let results = outputs.flat_map(|(_, range)| range).map(|index| op.result(index));
    operands.chain(results).find(is_refused).map(TfType::dtype)
}
