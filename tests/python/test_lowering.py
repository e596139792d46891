"""What the differential test cannot compare with eager TensorFlow: state, randomness, devices and the output forms."""

import jax.extend
import numpy as np
import pytest
import tensorflow as tf
from forms import assert_forms_agree
from harness import ROOT, assert_close, bridge, compiled, execute, lowered, start, traced_module
from jax.interpreters import mlir
from jaxlib import _jax, xla_client
from jaxlib.mlir import ir
from tensorflow import raw_ops as ops
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.framework import op_def_registry

RNG = np.random.default_rng(0)
SNAPSHOTS = ROOT / "tests/passes/lower"


def floats(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def run(function, *inputs):
    return execute(lowered(traced_module(function, *inputs)).decode(), *inputs)


def assert_same_as_compiled(function, *inputs):
    assert_close(run(function, *inputs), tf.nest.flatten(tf.function(function, jit_compile=True)(*inputs)))


OPTIMIZERS = """AdaMax Adadelta Adagrad AdagradDA AdagradV2 Adam AdamWithAmsgrad AddSign CenteredRMSProp Ftrl FtrlV2
    GradientDescent KerasMomentum Momentum PowerSign ProximalAdagrad ProximalGradientDescent RMSProp""".split()


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers_update_as_the_cpu_kernels_do(name):
    definition = op_def_registry.get("ResourceApply" + name)
    special = {"grad": floats(4), "delta": floats(4), "global_step": np.int64(3), "lr_power": np.float32(-0.4)}
    initial = {arg.name: RNG.uniform(0.1, 0.5, 4).astype(np.float32) for arg in definition.input_arg if arg.type == 20}
    initial |= {"ms": initial["ms"] + 1} if "ms" in initial else {}
    variables = {key: tf.Variable(value) for key, value in initial.items()}
    arguments = {arg.name: special.get(arg.name, np.float32(RNG.uniform(0.1, 0.5))) for arg in definition.input_arg}
    flags = {attr.name: True for attr in definition.attr if attr.type == "bool"}

    def step():
        getattr(ops, definition.name)(**arguments | flags | {key: v.handle for key, v in variables.items()})

    actual = execute(lowered(traced_module(step)).decode(), *initial.values())
    step()
    assert_close(actual, list(variables.values()))


@pytest.mark.parametrize("algorithm", [1, 2, 3])
def test_stateless_bits_are_those_of_tensorflows_compiler(algorithm):
    def draws(seed):
        key, counter = ops.StatelessRandomGetKeyCounter(seed=seed)
        state = {"key": key, "counter": counter, "alg": algorithm}
        return [
            ops.StatelessRandomUniformV2(shape=[3], dtype=tf.bfloat16, **state) * 1,
            ops.StatelessRandomNormalV2(shape=[3, 5], **state),
            ops.StatelessTruncatedNormalV2(shape=[2, 3], dtype=tf.float64, **state),
            ops.StatelessRandomUniformIntV2(shape=[4], minval=-5, maxval=2**31 - 1, **state),
            ops.StatelessRandomNormal(shape=[], seed=seed),
            ops.StatelessMultinomial(logits=[[0.0, 1.0, 2.0]], num_samples=9, seed=seed),
            tf.random.stateless_parameterized_truncated_normal([2, 2], seed, [1.0, -3.0], 2.0, 0.0, 4.0),
        ]

    assert_same_as_compiled(lambda seed: [tf.cast(x, tf.float64) for x in draws(seed)], np.int32([-7, algorithm]))


@pytest.mark.parametrize(("algorithm", "words"), [(1, 3), (1, 2), (2, 2), (3, 3)])
def test_generators_are_spelled_out_with_the_bits_of_xla(algorithm, words):
    def draws(state):
        results = []
        for dtype, shape in (tf.uint32, [3, 5]), (tf.uint32, [3, 2, 3]), (tf.uint64, [3]), (tf.uint8, []):
            state, bits = gen_xla_ops.xla_rng_bit_generator(algorithm, state, shape, dtype)
            results += [state, bits]
        return results

    # The counter is about to carry.
    state = np.uint64([0x123456789ABCDEF, 2**64 - 3, 7][:words])
    program = lowered(traced_module(draws, state))
    assert b"rng_bit_generator" not in program
    for actual, expected in zip(execute(program, state), tf.function(draws, jit_compile=True)(state), strict=True):
        np.testing.assert_array_equal(actual, expected.numpy(), strict=True)


def test_a_buffer_is_not_offered_while_it_is_a_result():
    total = tf.Variable([1.0, 2.0])
    assert b"aliasing_output" in lowered(traced_module(lambda: (total * 2, total.assign_add([1.0, 1.0]))))
    assert b"aliasing_output" not in lowered(traced_module(lambda: (total.read_value(), total.assign_add([1.0, 1.0]))))


def test_a_warning_for_many_ops_is_given_once():
    source = traced_module(lambda: [tf.random.uniform([2], seed=seed) for seed in (1, 2, 3)])
    warnings = start("lower", "-", input=source).stderr.decode()
    assert warnings.count("warning:") == 1 and "(3 ops in all)" in warnings


def test_a_generator_advances_as_under_tensorflows_compiler():
    stored = tf.Variable([5, 0, 9], dtype=tf.int64)
    generator = tf.random.Generator(state=stored, alg="philox")
    handle = {"resource": stored.handle, "algorithm": np.int64(1), "shape": [5]}
    draws = lambda: [generator.normal([3]), ops.StatefulUniform(**handle), ops.StatefulUniformFullInt(**handle)]
    *samples, state = execute(lowered(traced_module(draws)).decode(), stored.numpy())
    assert_close(samples, tf.function(draws, jit_compile=True)())
    np.testing.assert_array_equal(state, stored)


N = 40000
DISTRIBUTIONS = {
    # The draw, then its range, mean and deviation.
    "uniform": (lambda: tf.random.uniform([N]), (0, 1), 0.5, 12**-0.5),
    "uniform_half": (lambda: tf.random.uniform([N], dtype=tf.float16), (0, 1), 0.5, 12**-0.5),
    "integers": (lambda: tf.random.uniform([N], -3, 7, tf.int64), (-3, 7), 1.5, (99 / 12) ** 0.5),
    "normal": (lambda: tf.random.normal([N + 1], dtype=tf.float64), (-7, 7), 0, 1),
    "truncated": (lambda: tf.random.truncated_normal([N]), (-2, 2), 0, 0.8796),
    "far_tail": (
        lambda: ops.ParameterizedTruncatedNormal(shape=[1, N], means=0.0, stdevs=1.0, minvals=6.0, maxvals=9.0),
        (6, 9),
        6.1585,
        0.1549,
    ),
    "categorical": (lambda: tf.random.categorical(tf.math.log([[0.2, 0.0, 0.8]]), N), (0, 3), 1.6, 0.8),
    "independent": (lambda: tf.random.uniform([N]) - tf.random.uniform([N]), (-1, 1), 0, 6**-0.5),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_stateful_samples_have_their_distribution(name):
    draw, (low, high), mean, deviation = DISTRIBUTIONS[name]
    samples = run(draw)[0].astype(np.float64)
    assert low <= samples.min() and samples.max() < high
    np.testing.assert_allclose([samples.mean(), samples.std()], [mean, deviation], atol=0.04 * deviation)


def test_shuffling_permutes_rows():
    (shuffled,) = run(tf.random.shuffle, np.arange(200).reshape(100, 2))
    assert sorted(shuffled.tolist()) == np.arange(200).reshape(100, 2).tolist() != shuffled.tolist()


def test_inverse_functions_on_their_branch_cuts():
    z = np.complex64([2, -3, 2j, -3j, 0.5, -0.5j])
    z = np.concatenate([z, z.conj()])
    actual = run(lambda z: [op(z) for op in (tf.asin, tf.acos, tf.asinh, tf.acosh, tf.atan, tf.atanh)], z)
    assert_close(actual, [op(z) for op in (np.arcsin, np.arccos, np.arcsinh, np.arccosh, np.arctan, np.arctanh)])


def test_gamma_functions_at_their_edges():
    edges = lambda x: [tf.math.digamma(x), tf.math.lgamma(x), ops.IgammaGradA(a=1e-4, x=abs(x))]
    x = np.float32([0, -4, 0.5, 1])
    assert_close(run(edges, x), edges(x))


def test_gradients_of_a_branch_pass_through_optionals():
    @tf.function(autograph=False)
    def gradient(x):
        return tf.gradients(tf.cond(x[0] > 0, lambda: tf.sin(x * x), lambda: tf.exp(-x) * x), x)

    for x in np.float32([[0.5, 2], [-0.5, 2]]):
        source = tf.mlir.experimental.convert_function(gradient.get_concrete_function(x), "")
        assert "OptionalGetValue" in source
        assert_close(execute(lowered(source.encode()), x), gradient(x))


def test_ops_of_constant_operands_only():
    results = lambda: [
        tf.where([[0.0, 2.0], [3.0, 0.0]]),
        *tf.unique([4, 1, 4, 0]),
        *tf.dynamic_partition([5, 6], [1, 0], 2),
    ]
    assert_close(run(results), results())


def test_xla_primitives():
    scalar = tf.TensorSpec([], tf.float32)
    add, at_least = (tf.function(op).get_concrete_function(scalar, scalar) for op in (tf.add, tf.greater_equal))

    def primitives(x, starts):
        pooled = xla.reduce_window(x, 0.0, add, [2, 3], [2, 1])
        return [
            xla.select_and_scatter(x, [2, 3], [2, 1], [[0, 0], [0, 0]], pooled, 0.0, at_least, add),
            xla.dynamic_update_slice(x, xla.dynamic_slice(x, starts, [2, 2]), starts * 2),
            xla.pad(x, 7.0, [1, -1], [0, 2], [1, 0]),
            xla.reduce(x, 0.0, [1], add),
            xla.key_value_sort(x, -x),
            xla.reduce_precision(x, 5, 3),
        ]

    assert_same_as_compiled(primitives, floats(4, 5), np.int32([1, 2]))


@pytest.mark.parametrize("form", [lowered, compiled])
def test_the_precision_of_every_product_can_be_chosen(form):
    def products(x):
        image, numbers = x[None, :, :, None], xla.xla_data_pb2.DotDimensionNumbers()
        convolved = tf.nn.conv2d(image, x[:, :, None, None], 1, "SAME")
        return (
            x @ x,
            x[None] @ x[None],
            tf.einsum("ij,kj", x, x),
            xla.dot_general(x, x, numbers),
            tf.gradients(convolved**2, x),
        )

    source = traced_module(products, floats(2, 2))
    assert b"precision" not in form(source)
    lines = form(source, "--precision", "highest").decode().splitlines()
    products = [line for line in lines if "dot_general" in line or "convolution" in line]
    assert len(products) == 7 and all(line.count("precision HIGHEST") == 2 for line in products)


def test_products_of_bytes_stay_narrow():
    x = np.int8([[[127, -128], [100, 3]]])
    program = lowered(traced_module(lambda x: tf.matmul(x, x, output_type=tf.int32), x))
    assert b"(tensor<1x2x2xi8>, tensor<1x2x2xi8>) -> tensor<1x2x2xi32>" in program
    assert_close(execute(program, x), [x.astype(np.int32) @ x])


@pytest.mark.parametrize(
    ("shape", "k", "recall", "whole"),
    [([2, 5000], 10, 0.95, -1), ([5000], 10, 0.95, -1), ([2, 100], 9, 0.9, -1), ([2, 900], 1, 0.9, -1)]
    + [([2, 900], 5, 1.0, -1), ([2, 5000], 100, 0.5, 20000), ([2, 300], 3, 0.5, -1)],
)
def test_approximate_top_k_keeps_as_many_candidates_as_tensorflow(shape, k, recall, whole):
    options = {"recall_target": recall, "reduction_input_size_override": whole, "aggregate_to_topk": False}
    x = tf.TensorSpec(shape, name="x")
    traced = tf.function(lambda x: ops.ApproxTopK(input=x, k=k, **options)[0], autograph=False).get_concrete_function(x)
    x = floats(*shape)
    (values,) = execute(lowered(traced.graph.as_graph_def().SerializeToString()), x)
    assert_close([values], [-np.sort(-x)[..., : traced.outputs[0].shape[-1]]])


def test_gradients_of_nested_loops():
    def gradient(x):
        inner = lambda y: tf.while_loop(lambda z: True, lambda z: [tf.sin(z * x)], [y], maximum_iterations=2)
        (y,) = tf.while_loop(lambda y: y[0] < 9, lambda y: [inner(y)[0] + y], [x], maximum_iterations=3)
        return tf.gradients(y, x)

    assert_same_as_compiled(gradient, floats(3))


def test_a_condition_may_write_a_variable():
    tests = tf.Variable(0)
    count = lambda limit: tf.while_loop(lambda total: tests.assign_add(1) < limit, lambda total: [total + tests], [0])
    source = traced_module(count, np.int32(0))
    assert execute(lowered(source).decode(), np.int32(4), np.int32(0)) == [1 + 2 + 3, 4]


def test_collectives_on_four_replicas():
    def exchange(x):
        groups = [[0, 2], [1, 3]]
        size, key = map(tf.identity, ops.CollectiveAssignGroupV2(group_assignment=groups, device_index=0, base_key=1))
        return [
            ops.CrossReplicaSum(input=x, group_assignment=groups),
            gen_xla_ops.xla_all_reduce(x, groups, "Mean", "CrossReplica"),
            gen_xla_ops.xla_reduce_scatter(x, groups, 1, "Max"),
            ops.AllToAll(input=x, group_assignment=groups, concat_dimension=0, split_dimension=1, split_count=2),
            ops.CollectivePermute(input=x, source_target_pairs=[[3, 2]]),
            ops.CollectiveReduceV2(
                input=x, group_size=4, group_key=1, instance_key=1, ordering_token=[], merge_op="Add", final_op="Div"
            ),
            ops.CollectiveGatherV2(input=x, group_size=size, group_key=key, instance_key=2, ordering_token=[]),
            xla.replica_id(),
        ]

    x, backend = floats(4, 3, 4), jax.extend.backend.get_backend("cpu")
    devices, pair = backend.devices()[:4], x[[0, 2]]
    expected = [
        pair.sum(0),
        pair.mean(0),
        pair.max(0)[:, 2:],
        np.concatenate(pair[:, :, 2:]),
        x[3],
        x.mean(0),
        np.concatenate(pair),
        np.int32(2),
    ]
    sharding = jax.NamedSharding(jax.sharding.Mesh(devices, "replicas"), jax.P())
    argument = jax.make_array_from_single_device_arrays(x.shape[1:], sharding, jax.device_put(list(x), devices))
    source, options = traced_module(exchange, x[0]), jax.extend.backend.get_compile_options(4, 1)
    for version in "1.4.0", "1.5.0":
        assert_forms_agree(lambda *flags: lowered(source, *flags), version)
    for program in lowered(source), _jax.mlir.hlo_to_stablehlo(lowered(source, "--emit", "hlo")):
        module = ir.Module.parse(program, mlir.make_ir_context())
        executable = backend.compile_and_load(module, xla_client.DeviceList(tuple(devices)), options)
        results = executable.execute_sharded([argument]).disassemble_into_single_device_arrays()
        assert_close([np.asarray(replicas[2]) for replicas in results], expected)


def test_all_forms_compute_the_same():
    weights, mask = floats(40, 40), RNG.random(40) < 0.5

    def function(x, steps):
        body = lambda i, y: (
            i + 1,
            tf.cond(y[0] > 0, lambda: tf.where(mask, y, x), lambda: tf.linalg.matvec(weights, y)),
        )
        return tf.while_loop(lambda i, y: i < steps, body, (0, x)), tf.math.top_k(x, 3), tf.complex(x, 1.0) * 2j

    inputs = floats(40), np.int32(3)
    source, expected = traced_module(function, *inputs), tf.nest.flatten(function(*map(tf.constant, inputs)))
    from_hlo = _jax.mlir.hlo_to_stablehlo(lowered(source, "--emit", "hlo"))
    for program in lowered(source), lowered(source, "--emit", "bytecode"), from_hlo:
        assert_close(execute(program, *inputs), expected)


@pytest.mark.parametrize(
    ("name", "marks"),
    [
        ("host_transfers", ["send-done(", "recv-done(", "is_host_transfer=true", '"retvals_htod_1"', "{manual}"]),
        (
            "feeds_and_custom_calls",
            ["infeed(", "outfeed(", 'target="kernel"', "operand_layout_constraints={f32[2,3]{1,0}}"],
        ),
        ("manual_sharding", ["sharding={devices=[1,2,2]0,2,1,3 last_tile_dims={manual}}"]),
        (
            "variables",
            ["input_output_alias={ {1}: (1, {}, may-alias) }", 'op_name="total"', 'op_type="AssignAddVariableOp"'],
        ),
    ],
)
def test_xla_accepts_what_its_cpu_backend_cannot_run(name, marks):
    source = (SNAPSHOTS / f"{name}.mlir").read_bytes()
    assert ir.Module.parse(lowered(source), mlir.make_ir_context()).operation.verify()
    text = xla_client.XlaComputation(lowered(source, "--emit", "hlo")).get_hlo_module().to_string()
    assert [mark for mark in marks if mark not in text] == []


def test_the_page_of_ops_is_current():
    assert (ROOT / "docs/ops.md").read_text() == bridge("ops", "--markdown"), "run `bridge ops --markdown`"
