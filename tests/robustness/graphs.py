"""A model with every operation that a file can hold, and changes to its file that know its structure."""

import copy

import numpy as np
from robustness.fuzzing import ODD_VALUES, mutated_json

from sprat import nn, ops

NUMBERS = -2, -1, 0, 1, 2, 3, 4, 5, 17, 2**23 + 1, 2**31, 2**63


class Inner(nn.Module):
    def __init__(self, shared):
        self.shared, self.attend = shared, nn.Attention(4, 2, causal=True)

    def call(self, x, mask):
        return self.attend(nn.ReLU()(self.shared(x)), mask=mask > 0), np.flip(x, 1)


class Everything(nn.Module):
    def __init__(self):
        self.table, self.shared, self.gru = nn.Embedding(3, 4), nn.Dense(4, 4), nn.GRU(4, 2)
        self.inner, self.gain = Inner(self.shared), nn.Parameter(np.linspace(-1, 1, 20).reshape(5, 4))
        self.input_shape = (5, 4), (5,)

    def call(self, x, picks):
        a, b = self.inner(self.shared(x) + self.table(picks) * np.arange(4), mask=picks)
        rows = np.take(self.gain, picks, axis=0) + np.take(self.gain, [4], axis=0) + ops.noise_like(a)
        pairs = ops.softmax(np.tanh(rows) @ b.transpose(0, 2, 1)).max(1)
        tied = self.gru(a[:, ::2]).reshape(-1, 1, 2).sum(-1) * a[:, 0] @ self.table.weight.T
        return np.concatenate([np.take_along_axis(pairs, picks[:, :1], 1), tied, np.ones((len(x), 1))], 1)


def samples(count):
    rng = np.random.default_rng(0)
    return rng.standard_normal((count, 5, 4), np.float32), rng.integers(0, 3, (count, 5))


def formulas_of(layer):
    inside = (formula for member in layer.get("members", {}).values() for formula in formulas_of(member))
    return [*layer.get("formulas", ()), *inside]


def mutated_graph(rng, description, tensors):
    """Most changes keep the JSON's types, so that they get as far as the shape rules or the kernels."""
    description, tensors = copy.deepcopy(description), dict(tensors)
    formulas = formulas_of(description["model"])
    every_step = [(formula, step) for formula in formulas for step in formula["steps"]]
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        (formula, step), (_, other) = rng.choices(every_step, k=2)
        place = rng.randrange(len(formula["steps"]) + 2)
        match rng.randrange(12):
            case 0 | 1 | 2 if step["args"]:
                k = rng.randrange(len(step["args"]))
                step["args"][k] = rng.choice([place, max(step["args"][k] - rng.randint(1, 4), -1)])
            case 3:
                step["args"] = rng.choice([step["args"][::-1], step["args"][1:], step["args"] * 2])
            case 4:
                step |= copy.deepcopy({"op": other["op"], "settings": other["settings"]})
            case 5 | 6 if step["settings"]:
                key = rng.choice(list(step["settings"]))
                step["settings"][key] = _near(rng, step["settings"][key], description)
            case 7 | 8:  # this step alone decides the output, so that later ones do not refuse its shape
                formula["steps"].append(copy.deepcopy(other))
                formula["steps"][-1]["args"] = [rng.randrange(len(formula["steps"])) for _ in other["args"]]
                formula["outputs"] = [max(formula["outputs"]) + 1, *formula["outputs"][1:]]
            case 9:
                formula["outputs"][0] = place
            case 10:
                array = tensors.pop(name := rng.choice([name for name in tensors if "constant/" in name]))
                odd = array.reshape(1, -1), array.ravel()[:0], array + 9, array * np.nan, array.astype(int)
                tensors |= {name: np.asarray(rng.choice(odd))} if rng.random() < 0.9 else {}
                return description, tensors
            case _:
                return mutated_json(rng, description), tensors
    return description, tensors


def _near(rng, value, description):
    if rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    if isinstance(value, bool):
        return not value
    if isinstance(value, list):
        return rng.choice([value[::-1], value[1:], [*value, 1], [_near(rng, n, description) for n in value]])
    if isinstance(value, str) and "->" in value:
        return "{},{}->{}".format(*["".join(rng.choices("abc", k=rng.randrange(3))) for _ in range(3)])
    if isinstance(value, str):
        members = description["model"]["members"]
        return rng.choice([*members, "", "gru.weight", "inner.attend", "max", "mean", "exp", "relu", "less"])
    return rng.choice([value, *NUMBERS])
