"""TPU programs as TensorFlow's real front ends write them, on the devices of fake_tpu.cc.

    python programs.py trace FOLDER         writes FOLDER/NAME/ for each program
    python programs.py place FOLDER GRAPH   has TensorFlow place each GraphDef, and prints what it refuses

The devices must exist before TensorFlow starts, so this runs in a process of its own.
"""

import ctypes
import json
import os
import re
import subprocess
import sys
import traceback
from pathlib import Path

import bridge
import numpy as np
import tensorflow as tf
from tensorflow.python.eager.polymorphic_function import concrete_function
from tensorflow.python.framework.function import Defun
from tensorflow.python.tpu import functional, tpu_feed, tpu_system_metadata, training_loop
from tensorflow.python.tpu.ops import tpu_ops

v1 = tf.compat.v1
CORES = 4
MANUAL = (Path(__file__).parents[3] / "docs/tpu-programs.md").read_text()
PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


class Resolver(tf.distribute.cluster_resolver.SimpleClusterResolver):
    """Describes the local devices, and asks no one."""

    def __init__(self):
        from tensorflow.core.protobuf.tpu import topology_pb2

        super().__init__(tf.train.ClusterSpec({}))
        self.tpu_hardware_feature = topology_pb2.TPUHardwareFeature()

    def get_tpu_system_metadata(self):
        return tpu_system_metadata._query_tpu_system_metadata("")


def sgd_step(strategy, prepare=lambda x: x):
    with strategy.scope():
        w = tf.Variable(tf.ones([4, 3]), name="w")

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(prepare(x) @ w))
        w.assign_sub(0.1 * tf.distribute.get_replica_context().all_reduce("SUM", tape.gradient(loss, w)))
        return loss

    return step, w


def run_step(strategy, step):
    @tf.function
    def train_step(x):
        return strategy.reduce("SUM", strategy.run(step, (x,)), None)

    batch = tf.ones([2, 4])
    (snippet,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    exec(snippet, {"tf": tf, "train_step": train_step, "batch": batch})
    report = bridge.explain(train_step, batch, xla=strategy.num_replicas_in_sync < CORES)
    Path("report.json").write_text(json.dumps(report.data | {"xla": report.xla}))
    train_step(batch)


@program
def custom_step():
    strategy = tf.distribute.TPUStrategy(Resolver())
    run_step(strategy, sgd_step(strategy)[0])


@program
def older_bridge():
    tf.config.experimental.disable_mlir_bridge()
    custom_step()


@program
def spmd_step():
    coordinates = np.array([[[i // 2, 0, 0, i % 2] for i in range(CORES)]])
    topology = tf.tpu.experimental.Topology(mesh_shape=[2, 1, 1, 2], device_coordinates=coordinates)
    assignment = tf.tpu.experimental.DeviceAssignment.build(topology, [1, 1, 1, 2], num_replicas=2)
    strategy = tf.distribute.TPUStrategy(Resolver(), assignment, experimental_spmd_xla_partitioning=True)
    run_step(strategy, sgd_step(strategy, lambda x: strategy.experimental_split_to_logical_devices(x, [1, 2]))[0])


@program
def host_loop():
    strategy = tf.distribute.TPUStrategy(Resolver())
    step, w = sgd_step(strategy)
    data = tf.data.Dataset.from_tensors(tf.ones([2 * CORES, 4])).repeat()

    @tf.function
    def train(iterator):
        w.assign(w * 0.5)
        for _ in tf.range(2):
            strategy.run(step, (next(iterator),))

    train(iter(strategy.experimental_distribute_dataset(data)))


@program
def keras_fit():
    import keras

    with tf.distribute.TPUStrategy(Resolver()).scope():
        tokens = keras.Input((6,), dtype="int32")
        x = keras.layers.Embedding(20, 8)(tokens)
        x = keras.layers.MultiHeadAttention(2, 4, dropout=0.1)(x, x)
        model = keras.Model(tokens, keras.layers.Dense(3)(keras.layers.GlobalAveragePooling1D()(x)))
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    data = tf.data.Dataset.from_tensors((tf.ones([2 * CORES, 6], tf.int32), tf.ones([2 * CORES], tf.int32)))
    model.fit(data, verbose=0, shuffle=False)


@program
def string_on_tpu():
    tf.config.set_soft_device_placement(False)
    strategy = tf.distribute.TPUStrategy(Resolver())

    def step(x):
        return tf.strings.to_number(tf.strings.as_string(x))  # The line at fault.

    @tf.function(input_signature=[tf.TensorSpec([2])])
    def train_step(x):
        return strategy.reduce("SUM", strategy.run(step, (x,)), None)

    module = tf.Module()
    module.train_step = train_step
    tf.saved_model.save(module, "saved_model", train_step, tf.saved_model.SaveOptions(save_debug_info=True))
    write_forms(train_step.get_concrete_function())


def run_session(fetches, feeds):
    v1.global_variables_initializer()
    v1.tpu.initialize_system()
    v1.train.Saver()
    Path("graph.pb").write_bytes(v1.get_default_graph().as_graph_def().SerializeToString())
    config = v1.ConfigProto()
    config.experimental.mlir_bridge_rollout = config.Experimental.MLIR_BRIDGE_ROLLOUT_ENABLED
    v1.Session(config=config).run(fetches, feeds)


def session_loss(x):
    with v1.variable_scope("model", reuse=v1.AUTO_REUSE, use_resource=True):
        return tf.reduce_mean(tf.square(x @ v1.get_variable("w", [4, 3])))


@program
def session_training():
    def train(x):
        loss = session_loss(x)
        with tf.control_dependencies([v1.tpu.CrossShardOptimizer(v1.train.AdamOptimizer()).minimize(loss)]):
            return tf.identity(loss)[None]

    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, [2 * CORES, 4], "x")
        run_session(tf.identity(v1.tpu.batch_parallel(train, [x], num_shards=CORES)[0], "y"), {x: np.ones(x.shape)})


@program
def session_infeed_loop():
    def step(_, x):
        loss = session_loss(x)
        train = v1.tpu.CrossShardOptimizer(v1.train.MomentumOptimizer(0.1, 0.9)).minimize(loss)
        with tf.control_dependencies([train, tpu_ops.outfeed_enqueue_tuple([loss])]):
            return tf.identity(loss)

    v1.disable_control_flow_v2()
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, [2, 4], "x")
        queue = tpu_feed.InfeedQueue(number_of_tuple_elements=1)
        enqueues = queue.generate_enqueue_ops([[x]] * CORES, tpu_ordinal_function=lambda core: core)
        loop = lambda: training_loop.repeat(5, step, [0.0], queue)
        (loss,) = v1.tpu.shard(loop, num_shards=CORES, outputs_from_all_shards=False)
        dequeues = [tpu_ops.outfeed_dequeue_tuple([tf.float32], [[]], device_ordinal=core) for core in range(CORES)]
        run_session([tf.identity(loss, "y"), enqueues, dequeues], {x: np.ones(x.shape)})


@program
def partitioned_call():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [8, 4], "x")
        w = v1.Variable(np.eye(4, 3, dtype="float32"), name="w", use_resource=True)

        @Defun(capture_resource_var_by_value=False)
        def on_tpu():
            return v1.tpu.rewrite(lambda x: tf.nn.softmax(x @ w), [x])

        core = tpu_ops.tpu_ordinal_selector()
        tf.identity(functional.TPUPartitionedCall(on_tpu.captured_inputs, core, [tf.float32], on_tpu)[0], "y")
        Path("graph.pb").write_bytes(graph.as_graph_def().SerializeToString())


def write_forms(concrete):
    Path("graph.pb").write_bytes(concrete.graph.as_graph_def(add_shapes=True).SerializeToString())
    Path("no_shapes.pb").write_bytes(concrete.graph.as_graph_def().SerializeToString())
    Path("converted.mlir").write_text(tf.mlir.experimental.convert_function(concrete, "", show_debug_info=True))


def trace(name):
    for variable, value in re.findall(r"(TF_DUMP_\w+)='?([^\s']+)", MANUAL):
        os.environ[variable] = value
    # It is the default only with a real TPU.
    tf.config.experimental.enable_mlir_bridge()
    called, call = [], concrete_function.ConcreteFunction._call_flat

    def noting(self, *arguments, **keywords):
        if tf.executing_eagerly():
            called.append(self)
        return call(self, *arguments, **keywords)

    concrete_function.ConcreteFunction._call_flat = noting
    try:
        PROGRAMS[name]()
    except tf.errors.InvalidArgumentError as error:
        # TensorFlow stops at the first op that needs a real TPU, which is after its bridge has run.
        assert "OpKernel" in error.message, error.message
    if not Path("graph.pb").exists():
        write_forms(called[-1])


def place(plugin, paths):
    on_host = ["_TPUCompileMlir", "TPUCompileSucceededAssert", "TPUPartitionedCall", "TPUOrdinalSelector"]
    on_host += ["InfeedEnqueueTuple", "OutfeedDequeueTuple", "ConfigureDistributedTPU"]
    on_tpu = ["TPUExecute", "TPUExecuteAndUpdateVariables", "TPUReshardVariables", "TPUDummyInput"]
    # A real TPU also has variables of strings, which hold the format of the others.
    on_tpu += ["VarHandleOp"]
    for op, device in [(op, "CPU") for op in on_host] + [(op, "TPU") for op in on_tpu]:
        plugin.add_kernel(op.encode(), device.encode())
    plugin.add_kernel(b"ConfigureDistributedTPU", b"TPU_SYSTEM")
    for path in paths:
        with tf.Graph().as_default():
            tf.import_graph_def(v1.GraphDef.FromString(Path(path).read_bytes()), name="")
            try:
                # A session places its whole graph, whatever it is asked for.
                v1.Session().run(tf.constant(0))
            except tf.errors.OpError as error:
                print(path, error.message)


def main(command, folder, *paths):
    library, wheel = Path(folder) / "fake_tpu.so", Path(tf.__file__).parent
    if not library.exists():
        flags = ["-std=c++17", "-w", "-DNDEBUG", "-DEIGEN_MAX_ALIGN_BYTES=64", "-shared", "-fPIC", f"-I{wheel}/include"]
        sources = [Path(__file__).with_name("fake_tpu.cc"), *wheel.glob("libtensorflow_*.so.2")]
        subprocess.run(["g++", *flags, *sources, "-o", library], check=True)
    plugin = ctypes.CDLL(str(library))
    plugin.add_tpu(CORES)
    if command == "place":
        return place(plugin, paths)
    for name in PROGRAMS:
        if os.fork() == 0:
            try:
                (Path(folder) / name).mkdir()
                os.chdir(Path(folder) / name)
                trace(name)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        assert os.wait()[1] == 0, f"{name} did not trace"


if __name__ == "__main__":
    main(*sys.argv[1:])
