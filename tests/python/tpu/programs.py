"""The TPU programs of the tests. Each is a function of a `Program`, listed in `PROGRAMS` with its system."""

import numpy as np
import tensorflow as tf

from .tracing import Program, Variable, from_tiles, mesh_split, named, on_core, on_host, raw, split, to_tiles

PROGRAMS = {}


def program(**system):
    return lambda build: PROGRAMS.setdefault(build.__name__, (build, system))[0]


def built(name):
    build, system = PROGRAMS[name]
    build(p := Program(name, **system))
    return p


def loop(trips, body, *initial, **options):
    """The values that `body(i, *values)` leaves after a tf.while_loop."""
    step = lambda i, *values: (i + 1, *body(i, *values))
    return tf.while_loop(lambda i, *_: i < trips, step, (tf.constant(0), *initial), **options)[1:]


def rounded(x):
    """Rounds to one decimal, in a way that only a host can."""
    return tf.strings.to_number(tf.strings.as_string(x, precision=1))


def ints(*per_replica):
    return [np.int32(value) for value in per_replica]


def training_step(p, weights, loss):
    """A step of gradient descent on `loss(*weights, x)`, with the gradients summed over the replicas."""

    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(values := [weight.read() for weight in weights])
            value = loss(*values, x)
        for weight, gradient in zip(weights, tape.gradient(value, values)):
            raw.ResourceApplyGradientDescent(
                var=weight.handle, alpha=0.125, delta=p.sum(tf.convert_to_tensor(gradient))
            )
        return value

    return step


# Data parallelism.


@program(replicas=2)
def optimizers(p):
    variables = [Variable(p, np.abs(p.random(3)) + np.float32(0.5)) for _ in range(13)]

    def step(x):
        handles, common = (variable.handle for variable in variables), {"grad": p.sum(x), "lr": 0.1}
        slots = lambda *names: dict(zip(names, handles)) | common
        raw.ResourceApplyKerasMomentum(**slots("var", "accum"), momentum=0.9, use_nesterov=True)
        raw.ResourceApplyAdagradV2(**slots("var", "accum"), epsilon=0.01)
        raw.ResourceApplyRMSProp(**slots("var", "ms", "mom"), rho=0.9, momentum=0.5, epsilon=0.01)
        raw.ResourceApplyFtrl(**slots("var", "accum", "linear"), l1=0.01, l2=0.02, lr_power=-0.5)
        decays = {"beta1_power": 0.8, "beta2_power": 0.7, "beta1": 0.9, "beta2": 0.99}
        raw.ResourceApplyAdam(**slots("var", "m", "v"), **decays, epsilon=0.01)

    p.run_replicated(step, p.batch(3))


@program(replicas=8, hosts=2)
def batch_norm(p):
    weights = [Variable(p, p.random(*shape), "packed") for shape in ((3, 3, 1, 2), (2,), (2,))]
    averages = [Variable(p, np.ones(2, np.float32), "local") for _ in range(2)]

    def loss(kernel, scale, offset, x):
        x, old = tf.nn.conv2d(x, kernel, 2, "SAME"), [average.read() for average in averages]
        y, *new = tf.compat.v1.nn.fused_batch_norm(x, scale, offset, *old, exponential_avg_factor=0.1)
        for average, value in zip(averages, new):
            average.assign(value)
        return tf.reduce_mean(tf.nn.max_pool2d(tf.nn.relu(y), 2, 1, "SAME"))

    p.run_replicated(training_step(p, weights, loss), p.batch(2, 6, 6, 1))


@program(replicas=2)
def recurrent_gradients(p):
    def loss(recurrent, kernel, x):
        rows = tf.TensorArray(tf.float32, 4).unstack(x)

        def cell(i, state, outputs):
            state = tf.tanh(state @ recurrent + rows.read(i) @ kernel)
            return tf.cond(state[0, 0] > 0, lambda: state * state, lambda: tf.sin(state)), outputs.write(i, state)

        _, outputs = loop(4, cell, tf.zeros([2, 3]), tf.TensorArray(tf.float32, 4), maximum_iterations=4)
        return tf.reduce_mean(outputs.stack() ** 2)

    weights = [Variable(p, p.random(3, 3)), Variable(p, p.random(2, 3))]
    p.run_replicated(training_step(p, weights, loss), p.batch(4, 2, 2))


@program(replicas=2)
def sparse_updates(p):
    table, squares = (Variable(p, p.random(8, 3), "local") for _ in range(2))

    def step(ids, x):
        rows = raw.ResourceGather(resource=table.handle, indices=ids, dtype=tf.float32)
        raw.ResourceScatterAdd(resource=squares.handle, indices=ids, updates=rows * rows)
        raw.ResourceScatterSub(resource=table.handle, indices=ids, updates=rows * x)
        return rows

    p.run_replicated(step, ints([1, 5, 1], [7, 0, 2]), p.batch(3, 3))


@program(replicas=2)
def writes_in_nested_control_flow(p):
    state, count = Variable(p, p.random(3), "local"), Variable(p, np.int32(1), "local")

    def step(x, trips):
        def inner(i, y):
            reset = lambda: tf.cond(count.read() > 2, lambda: state.assign(x) or y, state.read)
            return [tf.switch_case(i, [lambda: state.add(y) or y / 2, lambda: count.add(i) or -y, reset])]

        return *loop(trips, lambda i, y: loop(i + 1, inner, y), x), state.read()

    p.run_replicated(step, p.batch(3), ints(2, 4))


@program(replicas=2)
def write_in_a_loop_condition(p):
    total = Variable(p, p.random(2), "local")
    test = lambda i, y: total.add(y) or i < 3
    p.run_replicated(lambda x: tf.while_loop(test, lambda i, y: (i + 1, y * total.read()), (0, x))[1], p.batch(2))


@program(replicas=2)
def odd_inputs_and_outputs(p):
    first, second, written = (Variable(p, p.random(2), "local") for _ in range(3))

    def step(x, unused, y):
        old = first.read()
        first.assign(second.read())
        second.assign(old)
        written.assign(total := x + y)
        return x, total, total, old, tf.constant([1.0, 2.0]), tf.zeros([0, 2]), x > 0, tf.cast(x * 9, tf.int64)

    p.run_replicated(step, p.batch(2), p.batch(5), p.batch(2))


@program(replicas=4, hosts=2, order=[7, 0, 2, 5])
def collectives_and_broadcasts(p):
    table = Variable(p, p.random(4, 2), "host")

    def run(x, scale, offset):
        def step(x):
            y = x * scale + table.read()
            return p.all_to_all(y, 1, 0), p.rotate(y), p.sum(y, [[0, 2], [3, 1]]), p.replica_id() + offset

        return p.replicate(step, x)

    p.run(run, p.batch(4, 2), p.random(2), np.int32(3))


@program(replicas=16, hosts=4)
def sixteen_replicas(p):
    total = Variable(p, p.random(2), "packed")
    p.run_replicated(lambda x: total.add(p.sum(x)), p.batch(2))


@program(replicas=2, order=[5, 2])
def host_training_loop(p):
    weights, rate = (
        [Variable(p, p.random(3, 2), "packed"), Variable(p, p.random(2))],
        Variable(p, np.float32(1), "host"),
    )
    step = training_step(p, weights, lambda w, b, x: tf.reduce_mean((x @ w + b) ** 2) * rate.read())

    def train(x, trips):
        def body(i, total):
            losses = p.replicate(step, tf.unstack(x[i]))
            rate.assign(rate.read() / 2)
            return [total + losses[1][0]]

        return loop(trips, body, 0.0), p.replicate(lambda: weights[0].read() + weights[1].read())

    p.run(train, p.random(3, 2, 4, 3), np.int32(2))


@program(replicas=2)
def clusters_in_sequence(p):
    """Only their variables order these clusters."""
    total, offset = Variable(p, p.random(3)), Variable(p, p.random(3), "host")

    def run(x):
        p.replicate(lambda x: total.add(p.sum(x)), x)
        results = p.replicate(lambda x: total.read() * x + offset.read(), x)
        offset.assign(x[0])
        p.replicate(lambda: total.assign(offset.read()))
        return results

    p.run(run, p.batch(3))


@program(order=[3])
def packed_variables_of_one_replica(p):
    total, seen = (Variable(p, p.random(2), "packed") for _ in range(2))
    p.run_replicated(lambda x: total.add(x * on_host(rounded, seen.read())), p.batch(2))


# Several cores for each replica.


@program(cores=4, order=[2, 3, 7, 6])
def uneven_and_partial_tiles(p):
    mesh = [[2, 0], [3, 1]]

    def step(a, b):
        product = mesh_split(a, mesh, [0, 1]) @ mesh_split(b, mesh, [-1, 0])
        return mesh_split(product, mesh, [1, 0]), mesh_split(tf.exp(product), mesh, [1, -1]), tf.reduce_max(product)

    p.run_replicated(step, p.batch(5, 3), p.batch(3, 7))


@program(replicas=2, cores=4, hosts=2)
def partitioned_variables(p):
    weights = [
        Variable(p, p.random(4, 4), tiles=[2, 2]),
        Variable(p, p.random(4), "packed"),
        Variable(p, p.random(4, 4), "packed", tiles=[4, 1]),
    ]
    loss = lambda w, b, v, x: tf.reduce_sum(tf.tanh(split(x, 0, 4) @ w + b) @ v)
    p.run_replicated(training_step(p, weights, loss), p.batch(4, 4))


@program(cores=2)
def packed_tiles_of_one_replica(p):
    total = Variable(p, p.random(4, 2), "packed", tiles=[2, 1])
    p.run_replicated(lambda x: total.add(x), p.batch(4, 2))


@program(replicas=2, cores=2)
def partitioned_inputs_and_outputs(p):
    def run(tiles):
        results = p.replicate(lambda x: (tf.cumsum(x), tf.reduce_sum(x)), [from_tiles(own, 1) for own in tiles])
        return [(to_tiles(sums, [2, 1]), total) for sums, total in results]

    p.run(run, [list(p.random(2, 4, 2)) for _ in range(2)])


@program(replicas=2, cores=2, spmd=False)
def cores_without_spmd(p):
    step = lambda a, b: (on_core(on_core(a, 0) @ on_core(b, 1), 1), on_core(a * 2, 0))
    p.run_replicated(step, p.batch(2, 2), p.batch(2, 2))


# Outside compilation.


@program(replicas=2, hosts=2, order=[6, 1])
def host_at_head_middle_and_tail(p):
    total = Variable(p, p.random(3), "local")

    def step(x):
        a, b = on_host(lambda u, v: (rounded(u), u > v), p.sum(on_host(rounded, x)) * 3, total.read() * x)
        total.add(tf.where(b, a, x))
        return on_host(rounded, a * x), b

    p.run_replicated(step, p.batch(3))


@program(replicas=2)
def host_in_control_flow(p):
    def step(x, trips):
        def body(i, y):
            branches = [lambda: on_host(rounded, y * 1.5), lambda: y + x, lambda: on_host(rounded, y) - 1]
            return [tf.cond(i > 0, lambda: tf.switch_case(i - 2, branches), lambda: y / 2)]

        grown = tf.while_loop(lambda y: on_host(rounded, tf.reduce_sum(y)) < 9, lambda y: [y * 2 + 1], [tf.abs(x)])
        return loop(trips, body, *grown)

    p.run_replicated(step, p.batch(2), ints(2, 6))


@program(replicas=2)
def functions_and_loops_on_the_host(p):
    called = named("called", lambda y: rounded(y) + 1)
    repeated = lambda y, trips: loop(trips, lambda _, y: [rounded(y * 1.5)], y)[0]
    p.run_replicated(lambda x, trips: on_host(repeated, on_host(called, x * 2) * 2, trips) * 2, p.batch(2), ints(1, 3))


@program(replicas=4)
def replicas_update_one_host_variable(p):
    count = Variable(p, np.int32(0), "host")

    def step(x):
        on_host(count.add, x * x)
        return x + 1

    p.run_replicated(step, ints(1, 2, 3, 4))


@program(replicas=2, soft_placement=True)
def soft_placement(p):
    def step(x):
        text, y = loop(2, lambda _, text, y: (text + "a", rounded(y * 3)), tf.constant("b"), x)
        tf.debugging.assert_less(x, 5.0)
        return y * tf.cast(tf.strings.length(text), tf.float32)

    p.run_replicated(step, p.batch(2))


@program(replicas=2, soft_placement=True)
def host_results_of_unknown_shape(p):
    def step(x):
        values, _, counts = tf.unique_with_counts(x // 2)
        return tf.reduce_sum(values * counts + x[0]) * x, tf.reduce_max(tf.boolean_mask(x * x, x < 5)) + x

    p.run_replicated(step, ints([1, 2, 3, 7], [4, 4, 5, 4]))


@program(replicas=2, cores=2, hosts=2, order=[5, 4, 3, 1])
def host_with_partitioned_variables(p):
    read, written = (Variable(p, p.random(4, 2), layout, tiles=[2, 1]) for layout in ("local", "packed"))
    copied = Variable(p, p.random(2))

    def step(x):
        y = on_host(rounded, read.read()) * split(x, 0, 2) + on_host(rounded, copied.read())
        written.assign(on_host(rounded, p.sum(y)))
        return split(y, 1, 2)

    p.run_replicated(step, p.batch(4, 2))


@program(replicas=2, cores=2)
def host_with_partitioned_inputs_and_outputs(p):
    def run(tiles):
        step = lambda x: on_host(tf.add, on_host(rounded, x) * 3, x)
        return [to_tiles(y, [2, 1]) for (y,) in p.replicate(step, [from_tiles(own, 0) for own in tiles])]

    p.run(run, [list(p.random(2, 2, 2)) for _ in range(2)])


@program(replicas=2)
def many_steps_in_functions_of_their_own(p):
    """There are enough steps for them to be clustered apart, and each depends on the one before."""
    state = Variable(p, p.random(2))

    def train(index, xs):
        def step(x):
            state.assign(state.read() * -0.5 + p.sum(x) * index)
            return tf.tanh(on_host(tf.sin, state.read() * 2) + x)

        return named(f"step_{index}", lambda xs: p.replicate(step, xs))(xs)

    p.run(lambda xs: [train(index, xs) for index in range(9)], p.batch(2))
