//! The `tf._TPUCompileMlir` op: the device function as text, and its metadata.

use ir::Name;
use proto::Message;
use proto::tensorflow::tpu::TpuCompileMetadataProto;
use tf_dialect::prelude::*;
use tf_dialect::{PrintOptions, print_module_of};
use tf_transforms::calls::{Order, follow_calls};
use tpu_metadata::TpuCluster;
use xxhash_rust::xxh3::Xxh3Default;

/// The attributes of a cluster's compile op.
pub struct Compilation<'s> {
    pub module: PrintedModule<'s>,
    pub metadata: Attr<'s>,
}

impl<'s> Compilation<'s> {
    /// Notes the fingerprint of the module's text in the cluster's metadata.
    pub fn new(cluster: &mut TpuCluster<'s>, module: PrintedModule<'s>, text_metadata: bool) -> Compilation<'s> {
        let cx = cluster.call.cx();
        cluster.metadata.mlir_fingerprint = module.fingerprint;
        let metadata = match text_metadata {
            true => Attr::string(cx, proto::to_text(&cluster.metadata)),
            false => Attr::string(cx, cluster.metadata.encode_to_vec()),
        };
        Compilation { module, metadata }
    }
}

/// A device function and its callees, as the text of a module.
pub struct PrintedModule<'s> {
    text: Attr<'s>,
    fingerprint: u64,
    /// The device function, then its callees.
    pub funcs: Vec<Sent<'s, Func<'s>>>,
}

impl<'s> PrintedModule<'s> {
    pub fn of(symbols: &SymbolTable<'s>, entry: Func<'s>) -> Result<PrintedModule<'s>> {
        let (cx, host) = (entry.cx(), symbols.module());
        let Some(versions) = host.attr(names::VERSIONS) else {
            bail!(host, "the module has no 'tf.versions', which the TPU compiler needs";
                "add `tf.versions = {{producer = N : i32}}` with the GraphDef version that wrote the graph")
        };
        let funcs = device_functions(symbols, entry)?;
        // Node names help whoever profiles the program; positions in a file would only tie the output to its path.
        let named = entry.body().ops().any(|op| op.loc().node_name().is_some());
        let locations = if named { tf_dialect::Locations::InPlace } else { tf_dialect::Locations::Hidden };
        let options = PrintOptions { locations, ..PrintOptions::default() };
        let text = print_module_of(&[(Name::new(cx, names::VERSIONS), versions)], &funcs, options);
        let mut hash = Xxh3Default::new();
        text.write(&mut hash).expect("hashing cannot fail");
        let funcs = funcs.into_iter().map(Func::sent).collect();
        Ok(PrintedModule { text: text.to_attr(cx), fingerprint: hash.digest(), funcs })
    }
}

/// `entry`, then the functions that it leads to.
fn device_functions<'s>(symbols: &SymbolTable<'s>, entry: Func<'s>) -> Result<Vec<Func<'s>>> {
    let mut recursion = None;
    let funcs = follow_calls(symbols, [entry], Order::LastMentionFirst, |op, callee| {
        // The entry takes the name `main` in its own module.
        if callee == entry || callee.symbol() == "main" {
            recursion.get_or_insert((op, callee));
        }
        recursion.is_none()
    });
    if let Some((op, callee)) = recursion {
        bail!(op, "calls @{} from a TPU cluster, but XLA has no recursion", callee.symbol(); "use a loop instead");
    }
    Ok(funcs.into_iter().collect())
}

/// Compiles the cluster just before its call, and asserts success. `statuses` are the `tf.TPUCompilationResult` ops
/// that ask about it. Returns the compile op, and the program key of each core.
pub fn emit<'s>(
    cluster: &TpuCluster<'s>,
    compilation: &Compilation<'s>,
    statuses: &[Op<'s>],
) -> (Op<'s>, Vec<Value<'s>>) {
    let cx = cluster.call.cx();
    let builder = Builder::before(cluster.call);
    let device = cluster.placement.compiler.to_string();
    let dynamic = cluster.call.operands().filter(|operand| operand.ty().static_shape().is_none());
    let shapes: Vec<Value> =
        dynamic.map(|operand| builder.simple(Kind::Shape, [operand], DType::I64.tensor(cx, &[DYNAMIC]))).collect();
    let keys = std::iter::repeat_n(DType::String.tensor(cx, &[3]), cluster.placement.num_cores());
    let compile = builder.op(Kind::_TPUCompileMlir).operands(shapes).result(DType::String.scalar(cx)).results(keys);
    let compile = compile.attr("metadata", compilation.metadata).attr("mlir_module", compilation.module.text).build();
    let launch = Builder::before(compile).launch_around(&device, compile);

    // Each status op leaves an Identity under its own name, so that a session can still fetch it.
    let mut checked = launch.result(0);
    for &status in statuses {
        let identity = builder.at(status.loc()).op(Kind::Identity).operand(checked).result(checked.ty());
        checked = identity.attr(names::DEVICE, status.device().unwrap_or(&device)).value();
        status.replace_with([launch.result(0)]);
    }
    let assert = builder.effect(Kind::TPUCompileSucceededAssert, [checked]);
    builder.launch_around(&device, assert);
    (compile, launch.results().skip(1).collect())
}

/// The metadata of a `tf._TPUCompileMlir`.
pub fn metadata_of(compile: Op) -> Result<TpuCompileMetadataProto> {
    TpuCompileMetadataProto::decode(compile.required("metadata", Attr::as_bytes)?)
        .or_else(|_| bail!(compile, "has a 'metadata' that is not a serialized TPUCompileMetadataProto"))
}

pub fn set_metadata(compile: Op, metadata: &TpuCompileMetadataProto) {
    compile.set_attr("metadata", Attr::string(compile.cx(), metadata.encode_to_vec()));
}
