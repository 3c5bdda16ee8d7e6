"""A model file with a damaged graph is refused. One that is still a graph runs, saves and exports."""

import copy

import numpy as np
import pytest
from robustness.fuzzing import rounds, works_or_explains
from robustness.graphs import Everything, formulas_of, mutated_graph, samples

import sprat
from sprat.nn.replaying import _operations
from sprat.tensor_file import read_tensors, write_tensors


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    Everything().save(path := tmp_path_factory.mktemp("graphs") / "model")
    return read_tensors(path, "model", 2)


def test_every_stored_operation_is_fuzzed(clean):
    used = {step["op"] for formula in formulas_of(clean[0]["model"]) for step in formula["steps"]}
    assert used == {*_operations(), "Call", "Weight", "Constant", "Activate"}


def test_graphs(clean, tmp_path):
    path, x = tmp_path / "model", samples(2)
    for rng in rounds(120):
        model, changed = None, mutated_graph(rng, *clean)
        with works_or_explains() as right:
            write_tensors(path, "model", 2, *changed)
            with works_or_explains(path) as opened:
                opened(model := sprat.load(path))
            right(True)
        if model and rng.random() < 0.3:
            with works_or_explains() as right:
                model.summary()
                model.save(path)
                right(np.array_equal(sprat.load(path).forward(x), model.forward(x), equal_nan=True))


def first(description, op):
    steps = (step for formula in formulas_of(description["model"]) for step in formula["steps"])
    return next(step for step in steps if step["op"] == op)


def formula(members, *steps):
    own = {"inputs": [{"batched": True, "shape": [1]}], "keywords": [], "outputs": [len(steps)]}
    calls = [{"op": "Call", "settings": {"layer": name, "keywords": []}, "args": [0]} for name in steps]
    return {
        "type": "Formula",
        "trainable": True,
        "settings": {"name": "Net"},
        "members": members,
        "formulas": [own | {"steps": calls, "is_tuple": False}],
    }


def same(level):
    return {"type": "Same", "as": f"{level}"}


def tower(level, count):
    return {"0": formula({})} | {f"{k + 1}": level(k) for k in range(count)}


WEIGHT = {"type": "Parameter", "shape": [2**30], "learned": True}


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (formula({"a": formula({}, "a")}, "a"), "64 deep"),
        (formula({"a": formula({}, "b"), "b": formula({}, "a")}, "a"), "64 deep"),
        (formula(tower(lambda k: formula({}, f"{k}", f"{k}"), 40), "40"), "50,000 operations"),
        (formula(tower(lambda k: formula({"a": same(k), "b": same(k)}), 30)), "50,000 layers"),
        (formula(tower(lambda k: formula({"a": same(k)}), 200)), "32 deep"),
        (formula({"a": formula({}, *["b"] * 50_001), "b": formula({})}), "50,000 operations"),
        (formula({"a": formula({"b": WEIGHT}), "a.b": WEIGHT}), "two members"),
        (formula({"a": WEIGHT}), "need the shape"),
        (formula({"a": same("")}), "lacks"),
    ],
    ids=range(9),
)
@pytest.mark.slow
def test_cycles_and_explosions_are_refused(clean, model, complaint, tmp_path):
    write_tensors(tmp_path / "model", "model", 2, clean[0] | {"model": model, "input_shape": [1]}, {})
    with pytest.raises(ValueError, match=f"not a valid model.*{complaint}"):
        sprat.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("op", "change", "complaint"),
    [
        ("Softmax", {"args": [-1]}, "value -1 before"),
        ("Softmax", {"args": [99]}, "value 99 before"),
        ("Softmax", {"op": "os.system"}, "operation 'os.system'"),
        ("Softmax", {"op": "Recurrent"}, "operation 'Recurrent'"),
        ("Slice", {"settings": {"axis": 0, "start": 5, "count": 5, "step": -1}}, "lacks"),
        ("CheckIndex", {"settings": {"count": 6}}, "checked indices"),
        ("CheckIndex", {"op": "Map", "settings": {"function": "positive"}}, "checked indices"),
    ],
)
def test_a_damaged_step_is_named(clean, op, change, complaint, tmp_path):
    first(description := copy.deepcopy(clean[0]), op).update(change)
    write_tensors(tmp_path / "model", "model", 2, description, clean[1])
    with pytest.raises(ValueError, match=f"not a valid model.*{complaint}"):
        sprat.load(tmp_path / "model")
