//! A cluster's values: what they are on the host, and how they lie on the cores.

use itertools::Itertools;
use phase2_lowering::Measured;
use tf_dialect::prelude::*;
use tf_dialect::source::original;
use xla_sharding::Sharding;
use xla_sharding::inference::{Choice, ClusterShardings, Origin};

use super::labels::{self, Label};
use super::{ClusterReport, OpReference, ValueReport, host_flow, scopes, weights};

const ANNOTATED: &str = "annotated by";

/// Finds what the host program calls the values of its clusters.
#[derive(Default)]
pub struct Names<'s> {
    inputs: Map<Func<'s>, Vec<String>>,
}

impl<'s> Names<'s> {
    fn of(&mut self, value: Value<'s>) -> Option<String> {
        if let Some(def) = value.def() {
            return def.str_attr("shared_name").or(def.loc().node_name()).map(String::from);
        }
        let host = Func::cast(value.arg_of()?.parent_op()?)?;
        self.inputs.entry(host).or_insert_with(|| tf_dialect::entry::input_names(host)).get(value.index()).cloned()
    }
}

/// Gives `report` the arguments and the results of `cluster`, which runs `func`.
pub fn describe<'s>(
    report: &mut ClusterReport,
    names: &mut Names<'s>,
    (cluster, func): (Op<'s>, Func<'s>),
    shardings: Option<&ClusterShardings>,
) {
    let has_own_memory = matches!(report.device_type.as_str(), "TPU" | "GPU");
    let is_far = |variable: Value| has_own_memory && host_flow::lives_on_host(variable);
    let mut variables = Map::default();
    for (index, (operand, &ty)) in cluster.operands().zip(func.input_types()).enumerate() {
        let (source, mut value) = (original(operand), chosen(ty, shardings.and_then(|all| all.inputs.get(index))));
        (value.name, value.is_variable) = (names.of(source), source.is_resource());
        let by_use = || if value.is_variable { first_layer_using(func.body().arg(index)) } else { None };
        value.label = label(&value).or_else(by_use).unwrap_or_else(|| by_position(index, source));
        value.crosses = if value.is_variable { is_far(source) } else { !host_flow::comes_from_cluster(source) };
        if value.is_variable {
            variables.insert(source, index);
        }
        report.arguments.push(value);
    }

    let (mut updates, mut updated_arguments) = (Vec::new(), Vec::new());
    for (index, (result, returned)) in cluster.results().zip(func.terminator().operands()).enumerate() {
        let mut value = chosen(returned.ty(), shardings.and_then(|all| all.outputs.get(index)));
        let users = host_flow::final_users(result);
        // A partitioned variable is assigned tile by tile, and its argument goes by the first tile.
        let assigned =
            users.iter().filter(|user| user.is(Kind::AssignVariableOp)).map(|user| original(user.operand(0)));
        let variable = assigned.find_or_first(|handle| variables.contains_key(handle));
        let made_by = || returned.def()?.loc().node_name().map(String::from);
        (value.name, value.is_variable) =
            (variable.map_or_else(made_by, |handle| names.of(handle)), variable.is_some());
        value.label = label(&value).unwrap_or_else(|| format!("result {index}"));
        value.crosses = users.iter().any(|&user| match user.kind() {
            Kind::AssignVariableOp => is_far(user.operand(0)),
            kind => kind != Kind::ClusterFunc,
        });
        if let Some(&argument) = variable.and_then(|handle| variables.get(&handle)) {
            value.replaces_argument = true;
            updates.push((argument, returned));
            updated_arguments.push((index, argument));
        }
        report.results.push(value);
    }

    let owners = weights::optimizer_state(func, &updates);
    let of_weights = updates.into_iter().filter(|(variable, _)| !owners.contains_key(variable));
    report.weight_of =
        weights::products(func, report.arguments.iter().positions(|value| value.is_variable), of_weights);
    label_optimizer_state(&mut report.arguments, &owners);
    for (result, argument) in updated_arguments {
        report.results[result].label = report.arguments[argument].label.clone();
    }
}

fn label(value: &ValueReport) -> Option<String> {
    let name = value.name.as_deref().filter(|name| !name.is_empty())?;
    if !value.is_variable {
        return Some(name.strip_suffix(":0").unwrap_or(name).to_owned());
    }
    match labels::of_variable(name) {
        Label::Own(label) | Label::ReadIn(label) => Some(label.to_owned()),
        Label::None => None,
    }
}

fn first_layer_using(argument: Value) -> Option<String> {
    let users = argument.users().into_iter().filter(|user| user.parent_block() == argument.block());
    let first = users.reduce(|first, user| if user.is_before(first) { user } else { first })?;
    Some(scopes::of_node(first.loc().node_name()?)).filter(|scope| !scope.is_empty())
}

/// `argument 3 (tf.IteratorGetNext)`
fn by_position(index: usize, source: Value) -> String {
    match source.def().filter(|def| def.is_tf() && def.num_regions() == 0) {
        Some(def) => format!("argument {index} ({})", def.name()),
        None => format!("argument {index}"),
    }
}

/// Calls state that has no name of its own after the variable that it is kept for.
fn label_optimizer_state(arguments: &mut [ValueReport], owners: &Map<usize, usize>) {
    for (&state, &owner) in owners {
        if !matches!(arguments[state].name.as_deref().map(labels::of_variable), Some(Label::Own(_))) {
            arguments[state].label = format!("optimizer state of {}", arguments[owner].label);
        }
    }
}

/// A value inside the step that has a sharding.
pub fn inner(measured: &Measured, sharded: &hlo::Sharded) -> Option<ValueReport> {
    let sharding = Sharding::from_proto(&sharded.sharding.proto).ok();
    let (ty, producer) = (&sharded.ty, OpReference::of_origin(measured, sharded.producer));
    let name = producer.as_ref().and_then(|op| op.node.clone());
    let by_op = || producer.map_or_else(|| "an argument".to_owned(), |op| format!("the result of {}", op.op));
    Some(ValueReport {
        label: name.clone().unwrap_or_else(by_op),
        name,
        sharding_reason: ANNOTATED.to_owned(),
        sharding_op: Some(OpReference::of_origin(measured, sharded.origin)?),
        ..laid_out(lowered_type_text(ty), Some(ty.element.bytes()), Some(&ty.dims), sharding)
    })
}

/// An argument or a result, with the sharding that was chosen for it.
fn chosen(ty: Type, choice: Option<&Choice>) -> ValueReport {
    let ty = if ty.is_resource() { ty.subtype().unwrap_or(ty) } else { ty };
    let sharding_reason = match choice.map(|choice| choice.origin) {
        None => String::new(),
        Some(Origin::Annotation(_)) => ANNOTATED.to_owned(),
        Some(Origin::Placement(_)) => "the core of".to_owned(),
        Some(Origin::Partitioned(_)) => "partitioned by".to_owned(),
        Some(Origin::AliasOfArgument(index)) => format!("as argument {index}"),
        Some(Origin::AliasOfResult(index)) => format!("as result {index}"),
        Some(Origin::Default) => "the default".to_owned(),
    };
    let sharding = choice.and_then(|choice| choice.sharding().ok());
    ValueReport {
        sharding_reason,
        sharding_op: choice.and_then(|choice| choice.origin.op()).map(OpReference::of),
        ..laid_out(type_text(ty), ty.dtype().bytes(), ty.static_shape(), sharding)
    }
}

fn laid_out(
    ty: String,
    element_bytes: Option<usize>,
    shape: Option<&[i64]>,
    sharding: Option<Sharding>,
) -> ValueReport {
    let text = sharding.as_ref().map(ToString::to_string);
    let layout = shape
        .zip(sharding)
        .filter(|(shape, sharding)| sharding.as_tiling().is_none_or(|tiling| tiling.splits().len() == shape.len()));
    let bytes = shape.and_then(|shape| bytes_of(element_bytes?, shape));
    let bytes_per_core =
        layout.as_ref().map_or(bytes, |(shape, sharding)| bytes_of(element_bytes?, &sharding.tile_shape(shape)));
    let tiles =
        layout.as_ref().and_then(|(_, sharding)| sharding.as_tiling()).map_or(1, |tiling| tiling.num_tiles() as u64);
    ValueReport {
        ty,
        sharding: text,
        bytes,
        bytes_per_core,
        padding_bytes: bytes
            .zip(bytes_per_core)
            .map_or(0, |(whole, tile)| tile.saturating_mul(tiles).saturating_sub(whole)),
        layout: layout.map(|(shape, sharding)| (shape.to_vec(), sharding)),
        ..ValueReport::default()
    }
}

pub fn bytes_of(element_bytes: usize, shape: &[i64]) -> Option<u64> {
    shape.iter().try_fold(element_bytes as u64, |bytes, &size| bytes.checked_mul(size as u64))
}

pub fn bytes_of_type(ty: &hlo::TensorType) -> u64 {
    bytes_of(ty.element.bytes(), &ty.dims).unwrap_or(u64::MAX)
}

/// `f32[8,128]`, as `--input` takes it.
pub fn type_text(ty: Type) -> String {
    let size = |&size: &i64| if size == DYNAMIC { "?".to_owned() } else { size.to_string() };
    format!(
        "{}[{}]",
        ty.dtype().text(),
        ty.shape().map_or_else(|| "*".to_owned(), |shape| shape.iter().map(size).join(","))
    )
}

/// The same for a value of a device program.
pub fn lowered_type_text(ty: &hlo::TensorType) -> String {
    format!("{}[{}]", ty.element, ty.dims.iter().format(","))
}
