"""JAX functions that jax2tf has put in a graph give JAX's values, with symbolic sizes or without."""

import random
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from graphs import flags, normal, save, v1_session, write
from harness import assert_close, bridge, execute, refusal, start
from jax import lax
from jax.experimental import jax2tf
from jax.experimental.xla_metadata import set_xla_metadata
from jaxlib.mlir.dialects import stablehlo
from tensorflow.compiler.tf2xla.python import xla

X = normal(5, 16)
NHWC = ("NHWC", "HWIO", "NHWC")


def layers(x):
    def pooled(image):
        return lax.reduce_window(image, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")

    image, kernel = x.reshape(-1, 4, 4, 1), normal(3, 3, 1, 2)
    return [
        lax.conv_general_dilated(image, kernel, (2, 1), "SAME", rhs_dilation=(1, 2), dimension_numbers=NHWC),
        lax.conv_general_dilated(x[None, :, :, None], kernel, (2, 2), "SAME", dimension_numbers=NHWC),
        pooled(image),
        jax.grad(lambda image: (pooled(image) ** 2).sum())(image),
        jnp.einsum("bij,bkj->bik", image[..., 0], image[..., 0], precision="highest"),
        jax.nn.log_softmax(jax.nn.gelu(x, approximate=False) @ x.T),
    ]


def indexing(x):
    best = jnp.argmax(x, 1)
    return [
        x[jnp.arange(x.shape[0]), best],
        x.T[best],
        x.at[:, best].add(1.0),
        lax.dynamic_slice_in_dim(x, best[0], 2, 1),
        lax.dynamic_update_slice_in_dim(x, -x[:, :3], best[1], 1),
        jnp.pad(x, ((1, x.shape[0]), (0, 2)))[1:, ::2],
        jnp.concatenate([jnp.flip(x), x]),
        jnp.where(np.arange(16) % 3 == 0, x, 0),
    ]


def ordering(x):
    return [jnp.sort(x), *lax.top_k(x, 2), *lax.top_k(x.T, 1), jnp.cumsum(x, 1), jnp.cumsum(x, 0)]


def control_flow(x):
    branches = [jnp.sin, jnp.exp, lambda y: y + x]
    return [
        lax.cond(x[0, 0] > 0, jnp.sin, jnp.exp, x),
        lax.map(lambda row: lax.switch(jnp.argmax(row[:3]), branches, x * row).sum(), x),
        lax.while_loop(lambda y: jnp.abs(y).sum() < 500, lambda y: 2 * y, x),
    ]


def numerics(x):
    return [
        jnp.cbrt(x) + jnp.arctan(x) + jnp.clip(x, 0, 1) + lax.clamp(-x * x, x, x * x) + lax.reduce_precision(x, 5, 4),
        jnp.abs(jnp.fft.rfft(x)),
        jax.random.normal(jax.random.key(0), (x.shape[0], 2), jnp.float32),
        lax.rng_bit_generator(jnp.ones(4, jnp.uint32), (x.shape[0], 2), algorithm=lax.RandomAlgorithm.RNG_PHILOX)[1],
    ]


def exported(path, function, shape="b, 16", **options):
    constraints = ["b >= 4"] * ("b" in shape)
    converted = jax2tf.convert(
        function, polymorphic_shapes=[shape], polymorphic_constraints=constraints, with_gradient=False, **options
    )
    spec = tf.TensorSpec([None if constraints else 5, 16], name="x")
    return save(path, [], tf.autograph.experimental.do_not_convert(converted), spec)


@pytest.mark.parametrize("shape", ["b, 16", "5, 16"])
@pytest.mark.parametrize("function", [layers, indexing, ordering, control_flow, numerics])
def test_values(tmp_path, function, shape):
    program = bridge("lower", exported(tmp_path, function, shape), *flags({"x": X}))
    assert_close(execute(program, X), jax.jit(function)(X))


def test_several_platforms(tmp_path):
    def function(x):
        return lax.platform_dependent(x, cpu=jnp.sin, tpu=jnp.tanh, default=jnp.cos)

    model = exported(tmp_path / "with", function, "5, 16", native_serialization_platforms=["tpu", "cpu"])
    assert_close(execute(bridge("lower", model), X), [np.sin(X)])
    assert_close(execute(bridge("lower", model, "--platform", "tpu"), X), [np.tanh(X)])

    model = exported(tmp_path / "without", function, "5, 16", native_serialization_platforms=["tpu", "cuda"])
    assert "--platform tpu or --platform cuda" in refusal("lower", model)
    assert "not for rocm" in refusal("lower", model, "--platform", "rocm")
    assert_close(execute(bridge("lower", model, "--platform", "cuda"), X), [np.cos(X)])
    bridge("compile", model, "--platform", "cuda", "-o", tmp_path / "out")
    assert_close(execute(next((tmp_path / "out").glob("*.stablehlo.mlir")).read_text(), X), [np.cos(X)])


def factorizations(x):
    tall, square = x[:, :3], x[:4].reshape(4, 4, 4) * (1 + 0.5j) + 3 * jnp.eye(4, dtype=x.dtype) + 1j * x[0, :4]
    hermitian = square @ square.conj().mT
    values, vectors = jnp.linalg.eigh(square, "U", symmetrize_input=False)
    solves = [
        lax.linalg.triangular_solve(square, square, left_side=left, lower=left, transpose_a=turned, conjugate_a=conj)
        for left in (False, True)
        for turned, conj in ((False, False), (True, False), (True, True))
    ]
    return [
        jnp.linalg.cholesky(hermitian),
        jnp.linalg.solve(hermitian, square),
        jnp.linalg.det(square.real),
        *lax.linalg.lu(tall),
        *lax.linalg.lu(tall.T),
        *jnp.linalg.qr(tall, "complete"),
        *jnp.linalg.qr(square),
        values,
        abs(vectors),
        *solves,
    ]


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
def test_linear_algebra(tmp_path, platform):
    model = exported(tmp_path, factorizations, "5, 16", native_serialization_platforms=[platform])
    assert_close(execute(bridge("lower", model), X), jax.jit(factorizations)(X))


def test_linear_algebra_on_a_batch_of_any_size(tmp_path):
    def function(x):
        squares = x.reshape(-1, 4, 4)
        u, values, vt = jnp.linalg.svd(x.reshape(-1, 8, 2), full_matrices=False)
        singular = jnp.linalg.svd(x.reshape(-1, 2, 8), compute_uv=False)
        return [jnp.linalg.inv(squares), jnp.linalg.qr(squares)[0], values, u @ vt, singular]

    assert_close(execute(bridge("lower", exported(tmp_path, function), *flags({"x": X})), X), function(X))


@pytest.mark.parametrize("shape", ["b, 16", "5, 16"])
def test_constraints_approximate_top_k_and_random_numbers(tmp_path, shape):
    def function(x):
        sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:1], "all"), jax.P("all"))
        x = lax.with_sharding_constraint(x * 2, sharding)
        noise = lax.rng_uniform(np.float32(2), np.float32(3), (50,))
        return [*lax.approx_max_k(x, 3), *lax.approx_min_k(x, x.shape[0] - 1, 0), noise.min() >= 2, noise.std() > 0.1]

    assert_close(execute(bridge("lower", exported(tmp_path, function, shape), *flags({"x": X})), X), function(X))


def test_frontend_attributes_are_kept(tmp_path):
    def function(x):
        with set_xla_metadata(group="7"):
            return jnp.sin(x)

    program = bridge("lower", exported(tmp_path, function, "5, 16"))
    assert re.search(r'sine.*mhlo.frontend_attributes = {group = "7"}', program)


def test_a_shape_that_the_export_rules_out(tmp_path):
    assert "b >= 4" in refusal("lower", exported(tmp_path, jnp.sin), *flags({"x": X[:2]}))


def test_a_call_into_the_runtime_of_jax(tmp_path):
    model = exported(tmp_path, lambda x: jnp.linalg.eigvals(x @ x.T), "5, 16")
    assert "the custom call 'lapack_" in refusal("lower", model)


def calling(path, module):
    with v1_session() as session:
        x = tf.compat.v1.placeholder(tf.float32, X.shape)
        xla.call_module([x], version=5, module=module, Tout=[tf.float32], Sout=[None], platforms=["CPU"])
        return write(path, session.graph.as_graph_def())


def plain(x):
    return lax.fori_loop(0, 2, lambda _, y: jnp.tanh(y @ normal(16, 16))[:, np.arange(16)[::-1]], x).at[1].add(1.0)


@pytest.mark.parametrize("version", ["0.9.0", "0.12.0", "0.14.0", "0.15.0", "1.1.0", "1.9.0"])
def test_older_formats(tmp_path, version):
    module = stablehlo.serialize_portable_artifact_str(jax.jit(plain).lower(X).as_text(), version)
    assert_close(execute(bridge("lower", calling(tmp_path / "g.pb", module)), X), [plain(X)])


def test_damage_never_crashes(tmp_path):
    module = stablehlo.serialize_portable_artifact_str(jax.jit(plain).lower(X).as_text(), "1.9.0")
    data, generator = calling(tmp_path / "g.pb", module).read_bytes(), random.Random(0)
    for _ in range(200):
        at = data.index(module) + generator.randrange(len(module))
        damaged = data[:at] + generator.randbytes(1) + data[at + 1 :]
        assert start("lower", "-", input=damaged).returncode in (0, 1)
