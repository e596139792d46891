"""Segments, sets, and sparse and ragged tensors, against TensorFlow's CPU kernels."""

import numpy as np
import pytest
import tensorflow as tf
from forms import assert_forms_agree
from harness import assert_close, lowered, refusal
from open_sizes import run, traced
from tensorflow import raw_ops as ops

ROWS, COLUMNS = 6, 7
MAX_SIZE = ("--max-size", "64")
TABLE = np.random.default_rng(0).normal(size=(10, 3)).astype(np.float32)


def feed(seed, count):
    """A sparse matrix of `count` elements, whose first and last rows are empty, in the forms that the cases take."""
    rng = np.random.default_rng(seed)
    cells = np.sort(rng.choice(np.arange(COLUMNS, (ROWS - 1) * COLUMNS), count, replace=False))
    return {
        "indices": np.stack(np.divmod(cells, COLUMNS), 1),
        "shuffled": rng.permutation(np.stack(np.divmod(cells, COLUMNS), 1)),
        "rows": cells // COLUMNS,
        "splits": np.searchsorted(cells // COLUMNS, np.arange(ROWS + 1)),
        "ids": rng.integers(0, len(TABLE), count),
        "x": rng.normal(size=count).astype(np.float32),
        "data": rng.normal(size=(count, 2)).astype(np.float32),
        "shape": np.int64([ROWS, COLUMNS]),
    }


def sparse(indices, values):
    return tf.SparseTensor(indices, values, [ROWS, COLUMNS])


def parts(x):
    return tf.nest.flatten(x, expand_composites=True)


def with_gradient(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
        loss = tf.reduce_sum(tf.sin(y))
    return y, tf.convert_to_tensor(tape.gradient(loss, x))


def lookups(lookup, ids, weights, **options):
    return [
        with_gradient(lambda table: lookup(table, ids, each, combiner=combiner, **options), tf.constant(TABLE))  # noqa: B023
        for combiner in ("sum", "mean", "sqrtn")
        for each in (None, weights)
    ]


def set_operations(a, b):
    return [
        parts(result)
        for result in (
            tf.sets.union(a, b),
            tf.sets.intersection(a, b),
            tf.sets.difference(a, b),
            tf.sets.difference(a, b, False),
        )
    ]


ragged = tf.RaggedTensor.from_row_splits
by_row_ids = lambda values, rows: tf.RaggedTensor.from_value_rowids(values, rows, ROWS)
nested = lambda values, splits: ragged(ragged(values, splits), np.int64([0, 2, 2, ROWS]))
SEGMENTS = [tf.math.segment_sum, tf.math.segment_mean, tf.math.segment_max, tf.math.segment_min]
SPARSE_SEGMENTS = [tf.sparse.segment_sum, tf.sparse.segment_mean, tf.sparse.segment_sqrt_n]

# Shapes bound every size in these.
BOUNDED = {
    "segments_of_stated_number": lambda ids, rows: [
        with_gradient(lambda table: op(table, ids, rows, num_segments=ROWS, sparse_gradient=kind), tf.constant(TABLE))  # noqa: B023
        for op in SPARSE_SEGMENTS
        for kind in (False, True)
    ],
    "segment_gradients": lambda ids, rows: [
        op(grad=TABLE[:ROWS], indices=ids, segment_ids=rows, dense_output_dim0=10)
        for op in (ops.SparseSegmentSumGradV2, ops.SparseSegmentMeanGradV2, ops.SparseSegmentSqrtNGradV2)
    ],
    "safe_lookup": lambda indices, ids, x: lookups(
        tf.nn.safe_embedding_lookup_sparse, sparse(indices, ids - 1), sparse(indices, x)
    ),
    "safe_lookup_with_options": lambda indices, ids: tf.nn.safe_embedding_lookup_sparse(
        [TABLE[:5], TABLE[5:]], sparse(indices, ids), default_id=2, max_norm=1.0
    ),
    "safe_ragged_lookup": lambda rows, ids: tf.nn.safe_embedding_lookup_sparse(TABLE, by_row_ids(ids, rows)),
    "fill_empty_rows": lambda shuffled, x: [
        ops.SparseFillEmptyRows(indices=shuffled, values=x, dense_shape=[ROWS, COLUMNS], default_value=2.5),
        ops.RaggedFillEmptyRows(value_rowids=shuffled[:, 0], values=x, nrows=ROWS, default_value=2.5),
        with_gradient(lambda x: tf.sparse.fill_empty_rows(sparse(shuffled, x), tf.reduce_sum(x))[0].values, x),
    ],
    "reshape": lambda indices, shape: [
        ops.SparseReshape(input_indices=indices, input_shape=shape, new_shape=new)
        for new in ([3, -1, 2], shape[::-1], [-1])
    ],
    "rearrange": lambda indices, shuffled, x: [
        parts(tf.sparse.reorder(sparse(shuffled, x))),
        parts(tf.sparse.transpose(sparse(indices, x))),
        parts(tf.sparse.slice(sparse(indices, x), [2, 1], [9, 4])),
        [parts(tf.sparse.concat(axis, [sparse(indices, x), sparse(indices, -x)])) for axis in (0, -1)],
    ],
    "sparse_arithmetic": lambda indices, shuffled, x, data: [
        parts(tf.sparse.add(sparse(indices, x), tf.sparse.reorder(sparse(shuffled, data[:, 0])), 0.8)),
        parts(tf.sparse.add(sparse(indices[:4], x[:4]), sparse(indices[2:], data[2:, 0]))),
        tf.sparse.softmax(sparse(shuffled, x)).values,
        [parts(part) for part in tf.sparse.split(sparse(indices, x), 3, 1)],
    ],
    "matmul": lambda shuffled, x: [
        with_gradient(lambda x: tf.sparse.sparse_dense_matmul(sparse(shuffled, x), TABLE[:COLUMNS]), x),
        tf.sparse.sparse_dense_matmul(sparse(shuffled, tf.complex(x, x * x)), TABLE[:ROWS].T * (1 + 2j), True, True),
    ],
    "with_dense": lambda indices, x: [
        tf.sparse.add(sparse(indices, x), tf.ones([ROWS, COLUMNS])),
        (sparse(indices, x) * TABLE[:ROWS, :1]).values,
        (sparse(indices, x) / TABLE[:COLUMNS, 0]).values,
    ],
    "reduce": lambda indices, x: [
        op(sparse(indices, x), axis, keep)
        for op in (tf.sparse.reduce_sum, tf.sparse.reduce_max)
        for axis, keep in ((-1, False), (0, True), (None, False))
    ],
    "bincounts": lambda indices, splits, ids, x: [
        ops.SparseBincount(indices=indices, values=ids, dense_shape=[ROWS, COLUMNS], size=np.int64(8), weights=x),
        ops.RaggedBincount(splits=splits, values=ids, size=np.int64(8), weights=x),
        tf.math.bincount(ragged(ids, splits), minlength=9, maxlength=9, axis=-1, binary_output=True),
        tf.math.bincount(sparse(indices, ids), minlength=9, maxlength=9, axis=-1),
    ],
    "sets": lambda indices, ids: [
        set_operations(tf.stack([ids, ids // 2]), tf.stack([ids % 4, 9 - ids])),
        set_operations(np.arange(18).reshape(ROWS, 3) % 7, sparse(indices, ids)),
        set_operations(sparse(indices, ids // 2), sparse(indices, ids % 5)),
        tf.sets.size(sparse(indices, ids // 3)),
    ],
    "to_tensor": lambda splits, rows, data: [
        ragged(data, splits).to_tensor(),
        ragged(data, splits).to_tensor([1.0, 2.0], shape=[4, 2, 2]),
        by_row_ids(data, rows).to_tensor(-1.0, shape=[9, None, None]),
        nested(data, splits).to_tensor(),
        tf.RaggedTensor.from_value_rowids(ragged(data, splits), np.int64([0, 0, 0, 2, 2, 3]), 5).to_tensor(),
    ],
    "to_sparse": lambda splits, x, data: [
        parts(ragged(x, splits).to_sparse()),
        parts(nested(data, splits).to_sparse()),
    ],
    "ragged_gather": lambda splits, ids, data: [
        parts(tf.gather(ragged(data, splits), ids % ROWS)),
        parts(tf.gather(nested(data, splits), tf.stack([ids[:2] % 3, ids[:2] // 4]))),
        parts(tf.gather(nested(data, splits), 2)),
    ],
}
# These need --max-size.
UNBOUNDED = {
    "segments": lambda data, rows: [with_gradient(lambda x: op(x, rows), data) for op in SEGMENTS],  # noqa: B023
    "integer_segments": lambda ids, rows: [op(ids - 5, rows) for op in [*SEGMENTS, tf.math.segment_prod]],
    "sparse_segments": lambda ids, rows: [op(TABLE, ids, rows) for op in SPARSE_SEGMENTS],
    "lookup": lambda indices, ids, x: lookups(
        tf.nn.embedding_lookup_sparse, sparse(indices, ids), sparse(indices, x * x + 1)
    ),
    "ragged_lookup": lambda splits, ids: tf.nn.embedding_lookup_sparse(
        TABLE, ragged(ids, splits), None, allow_fast_lookup=True
    ),
    "safe_lookup_of_any_shape": lambda indices, ids, shape: tf.nn.safe_embedding_lookup_sparse(
        TABLE, tf.SparseTensor(indices, ids, shape)
    ),
    "ragged_reductions": lambda splits, data: [
        op(ragged(data, splits), axis) for op in (tf.reduce_sum, tf.reduce_mean, tf.reduce_max) for axis in (0, 1)
    ],
    "ragged_range": lambda ids, x: [
        parts(tf.ragged.range(ids // 2)),
        parts(tf.ragged.range(ids, 3, -2, row_splits_dtype=tf.int32)),
        parts(tf.ragged.range(x, 1.0, 0.75)),
    ],
    "to_tensor_of_any_shape": lambda splits, rows, x, shape: [
        ragged(x, splits).to_tensor(shape=shape - [7, 5]),
        ragged(by_row_ids(x, rows), np.int64([0, 2, 2, ROWS])).to_tensor(),
    ],
    "ragged_slice": lambda splits, x: parts(ragged(x, splits)[:, 1:3]),
}
CASES = BOUNDED | UNBOUNDED
PER_ELEMENT = {"indices", "shuffled", "rows", "ids", "x", "data"}


def names_of(function):
    return function.__code__.co_varnames[: function.__code__.co_argcount]


def inputs_for(function, seed, count):
    return [feed(seed, count)[name] for name in names_of(function)]


def source_of(function, inputs, is_open=False):
    shape = lambda name, x: (None, *x.shape[1:]) if is_open and name in PER_ELEMENT else x.shape
    specs = [tf.TensorSpec(shape(name, x), x.dtype) for name, x in zip(names_of(function), inputs)]
    return traced(function, *specs)


def assert_same(program, function, inputs, flags):
    results = run(program, *inputs)
    if flags:
        assert results.pop(), "a size is past --max-size"
    assert_close(results, tf.nest.flatten(function(*map(tf.constant, inputs))))


@pytest.mark.parametrize("sizes", ["static", "symbolic", "data", "constant"])
@pytest.mark.parametrize("name", CASES)
def test_values_are_those_of_the_kernels(name, sizes):
    function, flags = CASES[name], MAX_SIZE if name in UNBOUNDED and sizes != "constant" else ()
    inputs = inputs_for(function, 1, 9)
    if sizes == "constant":
        closed = lambda: function(*map(tf.constant, inputs))
        assert_same(lowered(traced(closed)), closed, [], flags)
    elif sizes == "data":
        # Each input is the part of a longer one that a count selects. What follows it is invalid.
        is_cut = [each in PER_ELEMENT for each in names_of(function)]
        cut = lambda count, *xs: function(*(x[:count] if cuts else x for x, cuts in zip(xs, is_cut)))
        longer = [np.concatenate([x, -x[:3]]) if cuts else x for x, cuts in zip(inputs, is_cut)]
        inputs = [np.int32(9), *longer]
        program = lowered(traced(cut, *(tf.TensorSpec(x.shape, x.dtype) for x in inputs)), *flags)
        assert_same(program, cut, inputs, flags)
    else:
        program = lowered(source_of(function, inputs, sizes == "symbolic"), *flags)
        assert_same(program, function, inputs_for(function, 2, 12) if sizes == "symbolic" else inputs, flags)


@pytest.mark.parametrize(
    "name", ["sparse_segments", "fill_empty_rows", "rearrange", "to_tensor", "to_sparse", "sets", "reduce"]
)
def test_tensors_with_no_elements(name):
    function, inputs = CASES[name], inputs_for(CASES[name], 0, 0)
    assert_same(lowered(source_of(function, inputs), *MAX_SIZE), function, inputs, MAX_SIZE)


@pytest.mark.parametrize("name", ["fill_empty_rows", "sets", "to_tensor"])
def test_every_form_is_written(name):
    source = source_of(CASES[name], inputs_for(CASES[name], 1, 9))
    assert_forms_agree(lambda *flags: lowered(source, *flags), "1.0.0")
    assert lowered(source, "--emit", "hlo")


def test_the_number_of_segments_needs_a_bound_and_reports_passing_it():
    function = UNBOUNDED["sparse_segments"]
    inputs = inputs_for(function, 1, 9)
    source = source_of(function, inputs)
    message = refusal("lower", "-", input=source)
    assert "'segment_ids'" in message and "--max-size" in message
    assert not run(lowered(source, "--max-size", "2"), *inputs)[-1]


def test_a_lookup_takes_its_rows_without_sorting_the_ids():
    def lookup(ids, rows):
        distinct, places = tf.unique(ids)
        embeddings = tf.identity(tf.gather(TABLE, distinct))
        return tf.gather(embeddings, places), tf.sparse.segment_sum(embeddings, places, rows, num_segments=ROWS)

    inputs = inputs_for(lookup, 1, 9)
    program = lowered(source_of(lookup, inputs))
    assert b"stablehlo.sort" not in program
    assert_same(program, lookup, inputs, ())


def test_a_condition_bounds_a_list_wherever_its_counter_starts():
    def squares(first):
        step = lambda i, squares: (i + 1, squares.write(i, i * i))
        return tf.while_loop(lambda i, _: i < 5, step, (first, tf.TensorArray(tf.int32, 0, True, element_shape=[])))[
            1
        ].stack()

    program = lowered(traced(squares, tf.TensorSpec([], tf.int32)))
    assert [run(program, np.int32(first))[0].tolist() for first in (0, 3, 5)] == [
        [0, 1, 4, 9, 16],
        [0, 0, 0, 9, 16],
        [],
    ]


def test_an_empty_input_is_a_constant():
    x, axes = np.float32([1, 2]), np.int32([])
    program = lowered(
        traced(lambda x, axes: ops.Sum(input=x, axis=axes), tf.TensorSpec([2]), tf.TensorSpec([0], tf.int32))
    )
    assert_close(run(program, x, axes), [x])


def test_constant_segments_must_be_sorted():
    source = traced(lambda x: tf.math.segment_sum(x, [0, 2, 1]), tf.TensorSpec([3]))
    assert "the segment 1 follows 2" in refusal("lower", "-", input=source)
