//! The calling convention: the entry function's parameters, then its results and the variables it writes.

use crate::Options;
use crate::fault::{self, Fault, refuse, require};
use crate::symbols::Symbols;
use crate::types::{element_of, sharding_of};
use crate::walk::{Item, Walk};
use hlo::{Builder, Element, Id, Interface, Port, Program, Role, Shape, Value};
use ir::{Attr, Func, Located, Map, Result, Set, SymbolTable, Type};
use itertools::Itertools;
use proto::Message;
use proto::tensorflow::tpu::TpuCompileMetadataProto;
use proto::xla::OpSharding;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use tf_dialect::{TfType, entry, names, types::compatible_shapes};
use xla_sharding::Sharding;

/// The work that finding constants may take for one program, in elements computed.
const CONSTANTS_BUDGET: usize = 1 << 29;

/// How often a function is lowered again for symbols that turn out to be equal. What is left then is asserted.
pub(crate) const MOST_RETRIES: usize = 4;
const OWN_METADATA: &str = "pass the metadata that `bridge compile` wrote for this function";

/// Lowers `entry` and all that it calls. The error lists every op that stands in the way.
pub fn lower(symbols: &SymbolTable, entry: Func, options: &Options) -> Result<Program> {
    lower_and(symbols, entry, options, |_, _| ()).map(|(program, ())| program)
}

/// Also gives what `inspect` makes of the finished walk and its results.
pub(crate) fn lower_and<T>(
    symbols: &SymbolTable,
    entry: Func,
    options: &Options,
    inspect: impl FnOnce(&Walk, &[Id]) -> T,
) -> Result<(Program, T)> {
    ir::ensure!(!entry.is_declaration(), entry.op(), "has no body to lower"; "choose another function with --signature");
    let of_function = |fault| match fault {
        Fault::Cause(cause, help) => {
            let error = entry.loc().error(format_args!("@{} {cause}", entry.symbol()));
            error.help(help.unwrap_or("correct the function's signature, or choose another with --signature"))
        }
        other => other.at(entry.op()),
    };
    let (mut sizes, mut retries) = (Symbols::default(), 0);
    loop {
        let b = new_builder(&options.chosen);
        let walk = Walk::new(&b, Some(symbols), options);
        let traced = trace(&walk, entry, &mut sizes);
        if retries < MOST_RETRIES && sizes.learn(&b) {
            retries += 1;
            continue;
        }
        let (results, interface) =
            traced.map_err(|fault| walk.exceeded_limit().unwrap_or_else(|| of_function(fault)))?;
        let found = inspect(&walk, &results);
        return b
            .finish(&results, interface)
            .map(|program| (program, found))
            .map_err(|error| of_function(Fault::Cause(format!("is invalid: {error}"), None)));
    }
}

pub(crate) fn new_builder(options: &crate::LoweringOptions) -> Builder {
    Builder::new().with_budget(CONSTANTS_BUDGET).for_version(options.target_version).guarding_nan(options.guards_nan)
}

fn trace<'a>(walk: &'a Walk<'a>, entry: Func<'a>, sizes: &mut Symbols) -> fault::Result<(Vec<Id>, Interface)> {
    let options = walk.options;
    let mut interface = Ports::new(entry, options)?.interface()?;
    let parameters = entry.args().enumerate().map(|(index, argument)| {
        let ty = if argument.is_resource() { argument.subtype() } else { Some(argument.ty()) };
        let name = interface.parameters[index].name.as_deref().unwrap_or_default();
        let (element, declared) = parameter_type(ty, index, options).map_err(|fault| match fault {
            Fault::Cause(cause, help) => {
                Fault::Cause(format!("has a parameter, '{name}' of type {}, that {cause}", argument.ty()), help)
            }
            located => located,
        })?;
        Ok(walk.b.parameter(&Shape::new(element, &sizes.dims(walk.b, index, name, &declared, options))))
    });
    let parameters: Vec<_> = parameters.collect::<fault::Result<_>>()?;
    walk.b.take_error()?;
    let item = |(argument, &value): (ir::Value, _)| match argument.is_resource() {
        true => Item::Handle(walk.new_cell(Item::Tensor(value))),
        false => Item::Tensor(value),
    };
    let arguments = entry.args().zip(&parameters).map(item).collect_vec();

    if options.max_size().is_some() {
        walk.watch_bounds();
    }
    let mut results = walk.call(entry, &arguments)?;
    let written = arguments.iter().enumerate().filter_map(|(index, argument)| match *argument {
        Item::Handle(cell) if walk.is_written(cell) => Some((index, walk.read(cell))),
        _ => None,
    });
    let (first_variable, written) = (results.len(), written.collect_vec());
    results.extend(written.iter().map(|&(_, last)| last));
    let returned: Set<Id> = results.iter().filter_map(|result| result.tensor()).map(Value::id).collect();
    for (result, (index, last)) in (first_variable..).zip(written) {
        let (port, parameter) = (&mut interface.parameters[index], parameters[index]);
        let (name, sharding) = (port.name.clone(), port.sharding.clone());
        interface.results.push(Port { name, sharding, role: Role::Variable, ..Port::default() });
        let fits = last.tensor().is_some_and(|value| value.shape() == parameter.shape());
        // HLO cannot have an alias on its only result, and IREE overwrites a buffer even if it is a result itself.
        if fits && results.len() > 1 && !returned.contains(&parameter.id()) {
            port.aliased_result = Some(result);
        }
    }
    walk.report_failures(&results)?;
    let tensor = |(index, result): (usize, &Item<'a>)| match *result {
        Item::Tensor(value) => Ok(value),
        _ => refuse!("has {} as result {index}, but an XLA program can only return tensors", result.describe();
            "stack the list or read the variable, or leave the result out with --output"),
    };
    let results = results.iter().enumerate().map(tensor).collect::<fault::Result<_>>()?;
    let results = with_true_shapes(walk, results, &mut interface)?;
    note_symbolic_sizes(&mut interface.parameters, &parameters);
    note_symbolic_sizes(&mut interface.results, &results);
    Ok((results.into_iter().map(Value::id).collect(), interface))
}

fn note_symbolic_sizes(ports: &mut [Port], values: &[Value]) {
    for (port, value) in ports.iter_mut().zip(values).filter(|(_, value)| !value.shape().is_static()) {
        port.symbolic_sizes = value.dims().iter().map(|size| size.bound()?.formula()).collect();
    }
}

/// Pads with zeros each result whose shape depends on data, and adds the results that tell of such shapes.
fn with_true_shapes<'a>(
    walk: &Walk<'a>,
    mut results: Vec<Value<'a>>,
    interface: &mut Interface,
) -> fault::Result<Vec<Value<'a>>> {
    for index in 0..results.len() {
        let result = results[index];
        if !result.is_padded() {
            continue;
        }
        results[index] = result.padded_with(result.scalar_like(0));
        results.push(walk.b.sizes(Element::S32, result.dims()));
        let name = interface.results[index].name.as_ref().map(|name| format!("{name}.shape"));
        let sharding = interface.results[index].sharding.as_ref().map(|_| sharding_of(&Sharding::Replicated));
        interface.results.push(Port { name, sharding, shape_of: Some(index), ..Port::default() });
    }
    if walk.options.max_size().is_some() {
        results.push(walk.within_bounds());
        interface.results.push(Port {
            name: Some("within_bounds".into()),
            role: Role::WithinBounds,
            ..Port::default()
        });
    }
    walk.b.take_error()?;
    Ok(results)
}

/// The element type and the sizes, some of which may be open.
fn parameter_type(ty: Option<Type>, index: usize, options: &Options) -> fault::Result<(Element, Vec<i64>)> {
    let argument = options.metadata.as_ref().map(|metadata| &metadata.args[index]);
    let Some(ty) = ty else {
        refuse!("does not say what the variable holds"; "state it, as in tensor<!tf_type.resource<tensor<4xf32>>>")
    };
    let element = element_of(ty.dtype())?;
    let described = || {
        let shape = argument?.shape.as_ref().filter(|shape| !shape.unknown_rank)?;
        Some(shape.dim.iter().map(|dim| dim.size).collect_vec()).filter(|dims| dims.iter().all(|&dim| dim >= 0))
    };
    let Some(dims) = ty.static_shape().map(<[i64]>::to_vec).or_else(described).or_else(|| Some(ty.shape()?.to_vec()))
    else {
        match options.sources.get(index) {
            Some(source) if source.input_name().is_none() => {
                refuse!("needs a known rank, which {source} lacks"; "state its shape with tf.ensure_shape")
            }
            _ => refuse!("needs a known rank"; "give its sizes with --input"),
        }
    };
    require!(compatible_shapes(ty.shape(), Some(&dims)), "cannot have the shape {dims:?}"; OWN_METADATA);
    Ok((element, dims))
}

/// Describes the parameters and results, from their attributes and from the metadata.
struct Ports<'a> {
    entry: Func<'a>,
    metadata: Option<&'a TpuCompileMetadataProto>,
    /// Thousands of parameters share a few shardings.
    by_attr: Map<Attr<'a>, Arc<hlo::Sharding>>,
    by_proto: Map<Vec<u8>, Arc<hlo::Sharding>>,
}

impl<'a> Ports<'a> {
    fn new(entry: Func<'a>, options: &'a Options) -> fault::Result<Self> {
        let metadata = options.metadata.as_ref();
        if let Some(metadata) = metadata {
            let (parameters, results) = (entry.input_types().len(), entry.output_types().len());
            let (args, retvals) = (metadata.args.len(), metadata.retvals.len());
            require!(
                parameters == args && results == retvals,
                "has {parameters} parameters and {results} results, but the metadata describes {args} and {retvals}";
                OWN_METADATA
            );
            require!(
                metadata.num_replicas > 0 && metadata.num_cores_per_replica > 0,
                "has metadata with no replicas or no cores";
                OWN_METADATA
            );
        }
        Ok(Self { entry, metadata, by_attr: Map::default(), by_proto: Map::default() })
    }

    fn interface(mut self) -> fault::Result<Interface> {
        let (entry, metadata) = (self.entry, self.metadata);
        let mut interface = Interface {
            replicas: metadata.map(|metadata| metadata.num_replicas.into()),
            partitions: metadata.map(|metadata| metadata.num_cores_per_replica.into()),
            ..Interface::default()
        };
        for (index, (attrs, name)) in entry.arg_attrs().into_iter().zip(entry::parameter_names(entry)).enumerate() {
            let described = metadata.map(|metadata| &metadata.args[index]);
            let ty = entry.input_types()[index];
            let mut port =
                self.port(attrs, name, ty.subtype().unwrap_or(ty), described.and_then(|arg| arg.sharding.as_ref()))?;
            port.role = if ty.is_resource() { Role::Variable } else { Role::Value };
            port.aliased_result =
                attrs.get(names::ALIASING_OUTPUT).and_then(Attr::as_int).map(|result| result as usize);
            port.same_across_replicas = described.is_some_and(|arg| arg.is_same_data_across_replicas)
                || attrs.get(names::SAME_ACROSS_REPLICAS).is_some_and(|flag| flag.as_bool() != Some(false));
            interface.parameters.push(port);
        }
        for (index, (attrs, name)) in entry.result_attrs().into_iter().zip(entry::result_names(entry)).enumerate() {
            let described = metadata.and_then(|metadata| metadata.retvals[index].sharding.as_ref());
            interface.results.push(self.port(attrs, name, entry.output_types()[index], described)?);
        }
        Ok(interface)
    }

    fn port(
        &mut self,
        attrs: Attr<'a>,
        name: String,
        ty: Type<'a>,
        described: Option<&'a OpSharding>,
    ) -> fault::Result<Port> {
        let cores = self.metadata.map(|metadata| metadata.num_cores_per_replica as usize);
        let sharding = match (described, attrs.get(names::ARG_SHARDING)) {
            (Some(proto), _) => Some(self.described_sharding(proto)?),
            (None, Some(attr)) => Some(self.stated_sharding(attr)?),
            (None, None) => None,
        };
        if let (Some(sharding), Some(cores @ 2..)) = (&sharding, cores) {
            let checked = Sharding::from_proto(&sharding.proto)?.check(ty.rank(), cores);
            if let Err(error) = checked {
                refuse!("has a sharding that does not fit '{name}': {error}"; "shard it for its rank, over all cores");
            }
        }
        Ok(Port { name: Some(name), sharding, ..Port::default() })
    }

    fn described_sharding(&mut self, proto: &'a OpSharding) -> fault::Result<Arc<hlo::Sharding>> {
        Ok(match self.by_proto.entry(proto.encode_to_vec()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(sharding_of(&Sharding::from_proto(proto)?)).clone(),
        })
    }

    fn stated_sharding(&mut self, attr: Attr<'a>) -> fault::Result<Arc<hlo::Sharding>> {
        if let Some(known) = self.by_attr.get(&attr) {
            return Ok(known.clone());
        }
        let Some(bytes) = attr.as_bytes() else {
            refuse!("has a sharding that is not a string"; "write it like mhlo.sharding = \"{replicated}\"")
        };
        Ok(self.by_attr.entry(attr).insert_entry(sharding_of(&Sharding::decode(bytes)?)).get().clone())
    }
}
