//! The names of the attributes that the op table does not declare. Code may spell out those that it does.

use std::sync::LazyLock;

use crate::Kind;

/// The `shared_name` that asks for a new resource each time.
pub const ANONYMOUS: &str = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

/// Whether any op declares an attribute of this name, or this file does.
pub fn is_declared(name: &str) -> bool {
    static NAMES: LazyLock<ir::Set<&str>> = LazyLock::new(|| {
        let of_ops = Kind::all().flat_map(|kind| kind.def().attrs).map(|attr| attr.name);
        of_ops.chain(ALL.iter().copied()).collect()
    });
    // The table writes an empty name for no attribute.
    name.is_empty() || NAMES.contains(name)
}

/// Declares each name as a constant, and lists them in `ALL`.
macro_rules! attributes {
    ($($(#[$doc:meta])* $constant:ident = $text:literal;)*) => {
        $($(#[$doc])* pub const $constant: &str = $text;)*
        const ALL: &[&str] = &[$($constant),*];
    };
}

attributes! {
    /// The device that an op is placed on.
    DEVICE = "device";
    /// The device of a function's argument or result.
    ARG_DEVICE = "tf.device";
    /// On a module: the devices of the system.
    DEVICES = "tf.devices";
    /// On a function that stands for a whole graph: the names of its feeds and fetches.
    ENTRY_FUNCTION = "tf.entry_function";
    /// On a function: that it fills a model's tables and other state, and must run once before the entry function.
    INITIALIZER = "tf._initializer";
    /// On an argument of an [`INITIALIZER`]: the path of the file that it stands for.
    ASSET_PATH = "tf._asset_path";
    /// On a variable that is an argument: the open shape that its graph declares, where its type has the saved one.
    DECLARED_SHAPE = "tf._declared_shape";
    /// On a function's argument or result: what its user calls it.
    USER_NAME = "tf._user_specified_name";

    /// The name of the replicated cluster that an op belongs to.
    REPLICATION_INFO = "_replication_info";
    /// The kind of device that an op is compiled for.
    COMPILE_DEVICE_TYPE = "_xla_compile_device_type";
    /// TensorFlow's front end writes this for [`REPLICATION_INFO`] with a [`COMPILE_DEVICE_TYPE`] of `TPU`.
    TPU_REPLICATE = "_tpu_replicate";
    /// On a call or a function with `jit_compile=True`.
    MUST_COMPILE = "_XlaMustCompile";
    /// On an op in a cluster that runs on the host.
    OUTSIDE_COMPILATION = "_xla_outside_compilation";

    /// On a cluster: how many cores share the work of one replica.
    NUM_CORES_PER_REPLICA = "num_cores_per_replica";
    /// On a cluster: that XLA divides one program among its cores.
    USE_SPMD = "use_spmd_for_xla_partitioning";
    /// A serialized `OpSharding` on an op.
    XLA_SHARDING = "_XlaSharding";
    /// The same sharding as [`XLA_SHARDING`], which may use an iota order. It takes precedence.
    XLA_SHARDING_V2 = "_XlaShardingV2";
    /// A serialized `FrontendAttributes` on an op.
    XLA_FRONTEND_ATTRIBUTES = "_XlaFrontendAttributes";
    /// A sharding on a function's argument or result.
    ARG_SHARDING = "mhlo.sharding";
    /// On an argument: the index of the result that may reuse its buffer.
    ALIASING_OUTPUT = "tf.aliasing_output";
    /// On an argument: that all replicas get the same value.
    SAME_ACROSS_REPLICAS = "mhlo.is_same_data_across_replicas";
    /// On a `tf_device.replicate`: which of its arguments are mirrored variables.
    MIRRORED_VARIABLE_INDICES = "_mirrored_variable_indices";

    /// On a `TPUPartitionedCall`: the name that its function has in the input.
    CALLEE_AS_WRITTEN = "_callee_as_written";
    /// On a `TPUPartitionedCall`, until export: the text of a module with that function as the input has it.
    MODULE_AS_WRITTEN = "_module_as_written";
    /// On a handle that stands for one variable on each of several devices: the name of that set of devices.
    COMPOSITE_DEVICE = "_composite_device";

    /// On an op with several lists of operands: the length of each.
    OPERAND_SEGMENT_SIZES = "operandSegmentSizes";
    /// On an op with several lists of results: the length of each.
    RESULT_SEGMENT_SIZES = "resultSegmentSizes";

    /// On a module: the versions of the GraphDef that it came from.
    VERSIONS = "tf.versions";
    /// In [`VERSIONS`]: the version that wrote the graph.
    PRODUCER = "producer";
    /// In [`VERSIONS`]: the oldest version that may read it.
    MIN_CONSUMER = "min_consumer";
    /// In [`VERSIONS`]: the versions that may not.
    BAD_CONSUMERS = "bad_consumers";
    /// On a function: that it is not to be inlined.
    NO_INLINE = "tf._noinline";
    /// [`MUST_COMPILE`], as a function carries it.
    FUNCTION_MUST_COMPILE = "tf._XlaMustCompile";
    /// On arguments that are handles: the same number for those that are the same resource.
    RESOURCE_ID = "tf._resource_arg_unique_id";
    /// [`COMPOSITE_DEVICE`], as an argument carries it.
    ARG_COMPOSITE_DEVICE = "tf._composite_device";
    /// On a function of a SavedModel: the names of its signatures.
    EXPORTED_NAMES = "tf_saved_model.exported_names";
    /// On an argument or result of such a function: its name in the signature.
    INDEX_PATH = "tf_saved_model.index_path";
    /// On a function that loads a SavedModel: whether it restores or initializes.
    INITIALIZER_TYPE = "tf_saved_model.initializer_type";
    /// In an [`ENTRY_FUNCTION`]: the names of the parameters.
    ENTRY_INPUTS = "inputs";
    /// In an [`ENTRY_FUNCTION`]: the names of the results.
    ENTRY_OUTPUTS = "outputs";
    /// In an [`ENTRY_FUNCTION`]: the names of the nodes that run for their effects.
    ENTRY_TARGETS = "control_outputs";
    /// The nodes that an op must share its device with.
    COLOCATION = "_class";
    /// On a node: the shapes that TensorFlow had inferred for its outputs.
    OUTPUT_SHAPES = "_output_shapes";
    /// On a call or on control flow: the positions of the handles that it only reads through.
    READ_ONLY_INPUTS = "_read_only_resource_inputs";
    /// On a loop: how many results it had before its gradient added some.
    NUM_ORIGINAL_OUTPUTS = "_num_original_outputs";
    /// On an `IfRegion`: the name that its first branch had as a function.
    THEN_NAME = "_then_func_name";
    /// On an `IfRegion`: the name that its second branch had as a function.
    ELSE_NAME = "_else_func_name";
    /// On control flow: that TensorFlow's runtime may turn it into `Switch` and `Merge`.
    LOWER_TO_SWITCH = "_lower_using_switch_merge";
    /// On control flow: that XLA is to pass constants into its functions.
    PROPAGATE_CONSTANTS = "_xla_propagate_compile_time_consts";
    /// On a cluster: the library that made it, for TensorFlow's metrics.
    PRODUCER_NAME = "_producer_name";
    /// On a cluster: the positions of the operands whose sizes vary below a bound.
    DYNAMIC_ARGS = "_dynamic_arg_index";
    /// On a cluster: the name for its device function.
    OUTLINED_NAME = "_cluster_outlined_function_name";
    /// On a `TPUCompilationResult`: the cluster that it asks about.
    COMPILATION_STATUS = "_tpu_compilation_status";
    /// On an op that exchanges values with a device program.
    HAS_HOST_TRANSFER = "_xla_has_host_transfer";
    /// On an op that runs on the host once for each core, on that core's part of its operands.
    PER_CORE = "_xla_map_outside_compilation";
    /// On an op: for each replicate (`r`) and parallel_execute (`p`) that it came from, its branch, as in `r0:1,p2:0`.
    PARALLEL_IDS = "_parallel_execution_ids";
    /// On an op that was copied out of a replicate: the number of its replica.
    REPLICA_ID = "_xla_replica_id";
    /// On the ops that send a value to one replica, which passes it on to the others.
    BROADCAST_MARK = "_ici_weight_distribution_mlir_bridge_marker";
    /// On an op of an embedding: the pass that it belongs to, forward or backward.
    EMBEDDING_PIPELINING = "_embedding_pipelining";
    /// On an op of an embedding: the layer that it belongs to.
    EMBEDDING_LAYER = "_tpu_embedding_layer";
    /// On the op that stands for a custom op: the name of that.
    CUSTOM_OP_NAME = "op";
    /// On a custom op that a host program keeps: its serialized node, without its name and inputs.
    CUSTOM_NODE = "custom_node";
    /// On the same: how a function refers to each of its results, as in `output:0`.
    CUSTOM_OUTPUTS = "custom_outputs";
    /// In the dictionary that stands for a string with weights in it: its pieces.
    TEXT_PIECES = "bridge.text_pieces";
    /// On a function whose TPU islands are to stay in it.
    SKIP_OUTLINING = "_skip_island_outlining";
    /// On an outlined cluster: the sharding of each operand.
    INPUT_SHARDINGS = "input_sharding_configuration";
    /// On an outlined cluster: the sharding of each result.
    OUTPUT_SHARDINGS = "output_sharding_configuration";
}
