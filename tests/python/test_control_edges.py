"""On random programs, export orders exactly the ops that conflict and are not in parallel branches."""

import itertools
import random
import re

import pytest
from harness import bridge

VARIABLE = "tensor<!tf_type.resource<tensor<f32>>>"
FORMS = {
    "read": '"tf.ReadVariableOp"(%v{v}) {{id = {id}}} : ({type}) -> tensor<f32>',
    "write": '"tf.AssignVariableOp"(%v{v}, %x) {{id = {id}}} : ({type}, tensor<f32>) -> ()',
    "unknown": '"tf.Opaque"() {{id = {id}}} : () -> ()',
}


def random_block(rng, ops, branches):
    """The text of a block. Each op is added to `ops` as (kind, variable, the branch of each group around it)."""
    lines = []
    for _ in range(rng.randint(0 if branches else 4, 5)):
        if len(branches) < 2 and rng.random() < 0.4:
            group = object()
            regions = [random_block(rng, ops, branches | {group: i}) for i in range(rng.randint(2, 3))]
            regions = ", ".join(f"{{\n{region}\ntf_device.return\n}}" for region in regions)
            lines.append(f'"tf_device.parallel_execute"() ({regions}) : () -> ()')
        else:
            kind, variable = rng.choices(list(FORMS), [4, 4, 1])[0], rng.randrange(3)
            lines.append(FORMS[kind].format(v=variable, id=len(ops), type=VARIABLE))
            ops.append((kind, variable, branches))
    return "\n".join(lines)


def ancestors(graph):
    """For each op's id, and for the fetch, the ids of all the ops that it waits for."""
    before, found = {}, {}
    for line in graph.splitlines():
        defined, _, rest = line.rpartition(" = tf_executor.island")
        waits = set().union(*(before[name] for name in re.findall(r"%control\w*", rest)))
        if defined:
            number = int(re.search(r"\bid = (\d+)", rest)[1])
            found[number] = waits
            before[re.search(r"%control\w*", defined)[0]] = waits | {number}
        elif "tf_executor.fetch" in line:
            found["fetch"] = waits
    return found


@pytest.mark.parametrize("seed", range(100))
def test_conflicts_are_ordered(seed):
    ops = []
    body = random_block(random.Random(seed), ops, {})
    variables = ", ".join(f"%v{i}: {VARIABLE}" for i in range(3))
    program = f"func.func @step({variables}, %x: tensor<f32>) {{\n{body}\nreturn\n}}"
    waits = ancestors(bridge("opt", "-tf-dialect-to-executor-v2", "-", input=program.encode()))

    assert waits["fetch"] == set(range(len(ops)))
    for (i, first), (j, second) in itertools.combinations(enumerate(ops), 2):
        kinds = {first[0], second[0]}
        if any(second[2].get(group, branch) != branch for group, branch in first[2].items()):
            assert i not in waits[j]
        elif "unknown" in kinds or (first[1] == second[1] and "write" in kinds):
            assert i in waits[j], program
