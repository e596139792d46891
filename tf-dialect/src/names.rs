//! The names of attributes that several passes agree on.

/// The device that an op is placed on.
pub const DEVICE: &str = "device";
/// The device of a function's argument or result.
pub const ARG_DEVICE: &str = "tf.device";
/// On a module: the devices of the system.
pub const DEVICES: &str = "tf.devices";
/// On a function that stands for a whole graph: the names of its feeds and fetches.
pub const ENTRY_FUNCTION: &str = "tf.entry_function";
/// On a function: that it fills a model's tables and other state, and must run once before the entry function.
pub const INITIALIZER: &str = "tf._initializer";
/// On an argument of an [`INITIALIZER`]: the path of the file that it stands for.
pub const ASSET_PATH: &str = "tf._asset_path";
/// On a variable that is an argument: the open shape that its graph declares, where its type has the saved one.
pub const DECLARED_SHAPE: &str = "tf._declared_shape";
/// On a function's argument or result: what its user calls it.
pub const USER_NAME: &str = "tf._user_specified_name";

/// The name of the replicated cluster that an op belongs to.
pub const REPLICATION_INFO: &str = "_replication_info";
/// The kind of device that an op is compiled for.
pub const COMPILE_DEVICE_TYPE: &str = "_xla_compile_device_type";
/// TensorFlow's front end writes this for [`REPLICATION_INFO`] with a [`COMPILE_DEVICE_TYPE`] of `TPU`.
pub const TPU_REPLICATE: &str = "_tpu_replicate";
/// On a call or a function with `jit_compile=True`.
pub const MUST_COMPILE: &str = "_XlaMustCompile";
/// On an op in a cluster that runs on the host.
pub const OUTSIDE_COMPILATION: &str = "_xla_outside_compilation";
/// On an op: for each replicate (`r`) and parallel_execute (`p`) that it came from, its branch, as in `r0:1,p2:0`.
pub const PARALLEL_IDS: &str = "_parallel_execution_ids";

pub const NUM_CORES_PER_REPLICA: &str = "num_cores_per_replica";
pub const USE_SPMD: &str = "use_spmd_for_xla_partitioning";
/// A serialized `OpSharding` on an op.
pub const XLA_SHARDING: &str = "_XlaSharding";
/// The same sharding as [`XLA_SHARDING`], which may use an iota order. It takes precedence.
pub const XLA_SHARDING_V2: &str = "_XlaShardingV2";
/// A serialized `FrontendAttributes` on an op.
pub const XLA_FRONTEND_ATTRIBUTES: &str = "_XlaFrontendAttributes";
/// A sharding on a function's argument or result.
pub const ARG_SHARDING: &str = "mhlo.sharding";
/// On an argument: the index of the result that may reuse its buffer.
pub const ALIASING_OUTPUT: &str = "tf.aliasing_output";
pub const SAME_ACROSS_REPLICAS: &str = "mhlo.is_same_data_across_replicas";
/// On a `tf_device.replicate`: which of its arguments are mirrored variables.
pub const MIRRORED_VARIABLE_INDICES: &str = "_mirrored_variable_indices";

/// On a `TPUPartitionedCall`: the name that its function has in the input.
pub const CALLEE_AS_WRITTEN: &str = "_callee_as_written";
/// On a `TPUPartitionedCall`, until export: the text of a module with that function as the input has it.
pub const MODULE_AS_WRITTEN: &str = "_module_as_written";
/// On a handle that stands for one variable on each of several devices: the name of that set of devices.
pub const COMPOSITE_DEVICE: &str = "_composite_device";

/// The `shared_name` that asks for a new resource each time.
pub const ANONYMOUS: &str = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

pub const OPERAND_SEGMENT_SIZES: &str = "operandSegmentSizes";
pub const RESULT_SEGMENT_SIZES: &str = "resultSegmentSizes";
