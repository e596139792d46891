//! Finds the sharding of each argument and result of a TPU cluster.
//! ```text
//! cluster_func @f(%x)                      cluster_func @f(%x) {input_sharding_configuration = [S], ...}
//! func @f(%x) {                      =>    func @f(%x {mhlo.sharding = S}) {
//!   tf.XlaSharding(tf.Cast(%x)) {S}
//! ```
//! In order of precedence, a value takes its sharding from a partitioned input or output on the host, from an
//! annotation that it leads to or comes from, or from the value that it is aliased with. Failing those it is
//! replicated under SPMD, and otherwise on core 0.
//!
//! SPMD needs every value on every core. If an annotation puts one on a single core, or has more axes than its value,
//! the cluster falls back: SPMD is turned off, and only partitioned inputs and outputs keep their shardings.

mod annotations;
mod search;
mod validate;

use ir::parallel::read_ops;
use tf_dialect::prelude::*;
use tf_dialect::source::Source;

use crate::{Sharding, decode_proto};
use search::Search;
pub use validate::CHECK;

/// Writes what it finds on the cluster's call, and on the arguments and results of its function.
pub const PASS: Pass = Pass::module(
    "tf-tpu-sharding-identification",
    "Finds the sharding of each argument and result of a TPU cluster",
    run,
);

/// Why a value has its sharding.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Origin<'s> {
    /// A `tf.XlaSharding`, or another op with an `_XlaSharding`, in the cluster.
    Annotation(Sent<'s, Op<'s>>),
    /// An op in the cluster that is placed on one logical core.
    Placement(Sent<'s, Op<'s>>),
    /// A `tf.TPUPartitionedInputV2` or `tf.TPUPartitionedOutputV2` on the host.
    Partitioned(Sent<'s, Op<'s>>),
    /// The argument with this index, whose buffer the result reuses.
    AliasOfArgument(usize),
    /// The result with this index, which reuses the argument's buffer.
    AliasOfResult(usize),
    /// Nothing said otherwise.
    Default,
}

impl<'s> Origin<'s> {
    /// The op that the sharding was taken from, if there is one.
    pub fn op(self) -> Option<Op<'s>> {
        match self {
            Origin::Annotation(op) | Origin::Placement(op) | Origin::Partitioned(op) => Some(op.get()),
            _ => None,
        }
    }
}

/// The sharding of one argument or result.
#[derive(Clone, Copy, Debug)]
pub struct Choice<'s> {
    /// A string, as the user gave it.
    pub attr: Attr<'s>,
    /// Why this sharding was chosen.
    pub origin: Origin<'s>,
}

impl<'s> Choice<'s> {
    /// Decodes [`Choice::attr`], which nothing has checked yet.
    pub fn sharding(&self) -> Result<Sharding, crate::Error> {
        Sharding::decode(self.bytes())
    }

    fn bytes(&self) -> &'s [u8] {
        self.attr.as_bytes().unwrap_or_default()
    }
}

/// What inference chose for one cluster.
pub struct ClusterShardings<'s> {
    /// One for each argument of the device function.
    pub inputs: Vec<Choice<'s>>,
    /// One for each of its results.
    pub outputs: Vec<Choice<'s>>,
    /// The sharding that made the cluster fall back, if one did.
    pub fallback: Option<Choice<'s>>,
}

fn run(module: Module) -> Result<()> {
    let symbols = SymbolTable::new(module);
    let calls = Vec::from_iter(module.funcs().into_iter().flat_map(|func| func.ops_of(Kind::ClusterFunc)));
    let found = read_ops(&calls, |call| identify(&symbols, call))?;
    // Of two calls of one function, the last counts.
    for (call, shardings) in calls.into_iter().zip(&found) {
        record_on_function(device_function(&symbols, call)?, shardings);
        record_on_call(call, shardings);
    }
    Ok(())
}

/// The shardings of a `tf_device.cluster_func` that the pass has run on, with their origins.
pub fn explain<'s>(symbols: &SymbolTable<'s>, call: Op<'s>) -> Result<ClusterShardings<'s>> {
    let found = identify(symbols, call)?;
    // A fallback turned SPMD off, so it shows only as a difference from what the annotations say.
    match found.inputs.iter().chain(&found.outputs).zip(recorded(call)).find(|(choice, attr)| choice.attr != *attr) {
        Some((&cause, _)) => fall_back(symbols, call, cause),
        None => Ok(found),
    }
}

/// The shardings that the pass gave the operands of `call`, then its results.
fn recorded(call: Op<'_>) -> impl Iterator<Item = Attr<'_>> {
    [names::INPUT_SHARDINGS, names::OUTPUT_SHARDINGS]
        .into_iter()
        .flat_map(move |name| call.attr(name).and_then(Attr::as_array).unwrap_or_default())
        .copied()
}

fn identify<'s>(symbols: &SymbolTable<'s>, call: Op<'s>) -> Result<ClusterShardings<'s>> {
    call.required(names::NUM_CORES_PER_REPLICA, Attr::as_int)?;
    let (func, spmd) = (device_function(symbols, call)?, call.flag(names::USE_SPMD));
    let found = choose(call, func, Some(Search::new(symbols, call)), spmd)?;
    let typed = found.inputs.iter().zip(func.input_types()).chain(found.outputs.iter().zip(func.output_types()));
    let mut misfits = Map::default();
    let mut misfit = |choice: &Choice<'s>, ty: &Type<'s>| {
        *misfits.entry((choice.attr, ty.rank())).or_insert_with(|| forces_fallback(choice, *ty, spmd))
    };
    match typed.into_iter().find(|(choice, ty)| misfit(choice, ty)) {
        Some((&cause, _)) => fall_back(symbols, call, cause),
        None => Ok(found),
    }
}

fn fall_back<'s>(symbols: &SymbolTable<'s>, call: Op<'s>, cause: Choice<'s>) -> Result<ClusterShardings<'s>> {
    Ok(ClusterShardings { fallback: Some(cause), ..choose(call, device_function(symbols, call)?, None, false)? })
}

fn forces_fallback(choice: &Choice, ty: Type, spmd: bool) -> bool {
    use proto::xla::op_sharding::Type as Form;
    let Ok(proto) = decode_proto(choice.bytes()) else { return false };
    let subgroups = usize::from(proto.replicate_on_last_tile_dim) + proto.last_tile_dims.len();
    match proto.r#type() {
        Form::Maximal => spmd,
        Form::Other => ty.rank().is_some_and(|rank| rank + subgroups < proto.tile_assignment_dimensions.len()),
        _ => false,
    }
}

fn device_function<'s>(symbols: &SymbolTable<'s>, call: Op<'s>) -> Result<Func<'s>> {
    symbols.callee(call, "func").ok_or_else(|| call.error("calls a function that has no body"))
}

/// Looks into the cluster only if it is given a `search`.
fn choose<'s>(
    call: Op<'s>,
    func: Func<'s>,
    mut search: Option<Search<'_, 's>>,
    spmd: bool,
) -> Result<ClusterShardings<'s>> {
    let mut inputs = Vec::new();
    for arg in func.args() {
        let on_host = call.get_operand(arg.index()).and_then(annotations::partitioned_input);
        inputs.push(match (annotations::of_partitioned(call, on_host)?, &mut search) {
            (None, Some(search)) => search.after(arg)?,
            (choice, _) => choice,
        });
    }
    let mut outputs = Vec::new();
    for (index, returned) in func.terminator().operands().enumerate() {
        let on_host = call.results().nth(index).and_then(annotations::partitioned_output);
        outputs.push(match (annotations::of_partitioned(call, on_host)?, &mut search) {
            (None, Some(search)) => search.before(returned)?,
            (choice, _) => choice,
        });
    }
    share_between_aliases(call, func, &mut inputs, &mut outputs)?;
    let default = if spmd { Sharding::Replicated } else { Sharding::Maximal(0) };
    let default = Choice { attr: Attr::string(call.cx(), default.encode()), origin: Origin::Default };
    let complete =
        |choices: Vec<Option<Choice<'s>>>| choices.into_iter().map(|choice| choice.unwrap_or(default)).collect();
    Ok(ClusterShardings { inputs: complete(inputs), outputs: complete(outputs), fallback: None })
}

fn share_between_aliases<'s>(
    call: Op<'s>,
    func: Func<'s>,
    inputs: &mut [Option<Choice<'s>>],
    outputs: &mut [Option<Choice<'s>>],
) -> Result<()> {
    for (arg, (input, attrs)) in inputs.iter_mut().zip(func.arg_attrs()).enumerate() {
        let Some(result) = attrs.get(names::ALIASING_OUTPUT).and_then(Attr::as_int).map(|index| index as usize) else {
            continue;
        };
        let Some(output) = outputs.get_mut(result) else { continue };
        match (*input, *output) {
            (Some(known), None) => *output = Some(Choice { origin: Origin::AliasOfArgument(arg), ..known }),
            (None, Some(known)) => *input = Some(Choice { origin: Origin::AliasOfResult(result), ..known }),
            (Some(read), Some(written)) if !annotations::agree(read.attr, written.attr) => {
                return Err(conflict(call, arg, read, written));
            }
            _ => {}
        }
    }
    Ok(())
}

fn conflict(call: Op, arg: usize, read: Choice, written: Choice) -> Error {
    let clause = |choice: Choice, verb: &str| {
        let subject = choice.origin.op().map_or_else(|| "the cluster".into(), annotations::subject);
        format!("{subject} {verb} as {}", annotations::describe(choice.attr))
    };
    let variable = call.get_operand(arg).map_or("a variable".to_owned(), |operand| Source::of(operand).to_string());
    let message =
        format!("{}, but {}", clause(read, &format!("shards {variable}")), clause(written, "shards its new value"));
    let places = [(read, "the variable is sharded here"), (written, "its new value is sharded here")];
    let places = places.into_iter().filter_map(|(choice, note)| Some((choice.origin.op()?.loc(), note)));
    places
        .fold(call.loc().error(message), |error, (loc, note)| error.note(loc, note))
        .help("give both the same sharding")
}

fn record_on_function<'s>(func: Func<'s>, shardings: &ClusterShardings<'s>) {
    let annotate = |attrs: Vec<Attr<'s>>, choices: &[Choice<'s>]| {
        attrs.into_iter().zip(choices).map(|(attrs, choice)| attrs.with(names::ARG_SHARDING, choice.attr)).collect()
    };
    func.set_arg_attrs(annotate(func.arg_attrs(), &shardings.inputs));
    func.set_result_attrs(annotate(func.result_attrs(), &shardings.outputs));
}

fn record_on_call(call: Op, shardings: &ClusterShardings) {
    let cx = call.cx();
    call.set_attr(names::INPUT_SHARDINGS, Attr::array(cx, shardings.inputs.iter().map(|choice| choice.attr)));
    call.set_attr(names::OUTPUT_SHARDINGS, Attr::array(cx, shardings.outputs.iter().map(|choice| choice.attr)));
    if let Some(cause) = shardings.fallback {
        if call.flag(names::USE_SPMD) && call.int_attr(names::NUM_CORES_PER_REPLICA) > Some(1) {
            cause.origin.op().unwrap_or(call).warn(format_args!(
                "gives an argument or result of its cluster the sharding {}, which SPMD cannot use; SPMD is turned off",
                annotations::describe(cause.attr)
            ));
        }
        call.set_attr(names::USE_SPMD, false);
    }
}
