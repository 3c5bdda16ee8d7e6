"""Arrays of any kind give what a plain one with the same values gives, or a clear error."""

import functools

import numpy as np
import pytest
from robustness.fuzzing import rounds, works_or_explains

import sprat
from sprat import data, nn

X = np.random.default_rng(0).integers(0, 2, (6, 4, 3)).astype(np.float32)
Y = np.arange(6) % 2


def unaligned(array):
    moved = np.frombuffer(bytearray(array.nbytes + 1), array.dtype, offset=1).reshape(array.shape)
    moved[...] = array
    return moved


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def field_of_records(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def with_first(array, value, dtype):
    changed = array.astype(dtype)
    changed.flat[0] = value
    return changed


LAYOUTS = {
    "strided": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "unaligned": unaligned,
    "field": field_of_records,
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "nothing masked": np.ma.array,
}
TYPES = {
    name: lambda a, name=name: a.astype(name)
    for name in ("float64", "float16", "longdouble", "bool", "int8", "uint16", "uint64")
}
EQUAL = LAYOUTS | TYPES | {"object": lambda a: a.astype(object), "list": np.ndarray.tolist}
BAD = {
    "complex": lambda a: a + 1j,
    "masked": lambda a: np.ma.masked_equal(a, 0),
    "masked rows": lambda a: list(np.ma.masked_equal(a, 0)),
    "dict": lambda a: {"values": a},
    "text": lambda a: a.astype(str),
    "dates": lambda a: a.astype(int).astype("datetime64[s]"),
    "records": lambda a: np.zeros(a.shape, "f4,f4"),
    "None inside": lambda a: with_first(a, None, object),
    "huge integer": lambda a: with_first(a, 10**400, object),
    "ragged": lambda a: [*a[:-1].tolist(), [[[0]], 0]],
    "NaN": lambda a: with_first(a, np.nan, "f4"),
    "infinite": lambda a: with_first(a, -np.inf, "f2"),
    "past float32": lambda a: with_first(a, 1e300, ">f8"),
    "zero width": lambda a: a[..., None][..., :0] if a.ndim == 1 else a[..., :0],
    "scalar": lambda a: a.flat[0],
    "no axes": lambda a: np.array(a.flat[0]),
    "None": lambda a: None,
    "generator": iter,
    "empty": lambda a: a[:0],
}


def model():
    return nn.Sequential(nn.Flatten(), nn.Dense(12, 2), input_shape=(4, 3))


def trained(run, loss="cross_entropy"):
    trainer = sprat.Trainer(model(), sprat.SGD(0.1), loss)
    run(trainer)
    return trainer.model[1].weight


def fitted(source, **options):
    return trained(lambda trainer: trainer.fit(source, 1, progress=False, **options))


def gradient(x, dy):
    net = model()
    net.forward(x, training=True)
    return net.backward(dy)


def loaded(x, transform=None, **options):
    loader = data.DataLoader(data.TensorDataset(x, Y), 4, True, transform=transform, **options)
    return np.concatenate([batch for batch, _ in loader])


def int8(calibration):
    return sprat.export_c(model(), None, name="net", int8=calibration, max_drop=1).outputs(X)


@functools.cache
def exported():
    return sprat.export_c(model(), None, name="net", int8=X, max_drop=1)


def streamed(readings):
    stream = exported().stream()
    stream.push(readings)
    return stream.smoothed


def assigned(weight):
    layer = nn.Dense(6, 12)
    layer.weight = weight
    return layer.forward(np.eye(6))


class Towers(nn.Module):
    def __init__(self):
        self.signal, self.kind, self.head = nn.GRU(3, 2), nn.Embedding(2, 2), nn.Dense(2, 2)

    def call(self, window, kind):
        return self.head(state := self.signal(window) + self.kind(kind)), state


def towers_gradient(dy):
    (net := Towers()).forward((X, Y), training=True)
    return net.backward((None, dy))[0]


def towers_fitted(kinds, second_target):
    def loss(outputs, targets):
        return outputs[0][:, 0] * targets[0] + (outputs[1] - targets[1]).sum(1) ** 2

    trainer = sprat.Trainer(Towers(), sprat.SGD(0.1), loss)
    trainer.fit(((X, kinds), (Y, second_target)), 2, progress=False)
    return trainer.model.kind.weight


def many(x, val):
    trainers = [sprat.Trainer(model(), sprat.SGD(0.1), seed=seed) for seed in range(2)]
    return [own.val_loss for own in sprat.fit_many(trainers, (x, Y), 3, 4, val=(val, Y), progress=False)]


ONE_HOT = np.eye(2, dtype=np.float32)[Y]
CALLS = {
    "forward": (X, lambda x: model().forward(x)),
    "forward in training": (X, lambda x: gradient(x, ONE_HOT)),
    "backward": (ONE_HOT, lambda dy: gradient(X, dy)),
    "predict": (X, lambda x: model().predict_proba(x)),
    "frozen": (X, lambda x: model().frozen().predict_proba(x)),
    "predict on a data set": (X, lambda x: model().predict(data.Subset(data.TensorDataset(x), [0, 3]))),
    "accuracy's labels": (Y, lambda y: model().accuracy(X, y)),
    "step": (X, lambda x: trained(lambda trainer: trainer.step(x, Y))),
    "step's labels": (Y, lambda y: trained(lambda trainer: trainer.step(X, y))),
    "step's targets": (ONE_HOT, lambda y: trained(lambda trainer: trainer.step(X, y), "mse")),
    "fit": (X, lambda x: fitted((x, Y))),
    "fit's labels": (Y, lambda y: fitted(data.TensorDataset(X, y))),
    "fit's weights": (Y, lambda weights: fitted((X, Y), sample_weights=weights)),
    "fit on a loader": (
        X,
        lambda x: fitted(data.DataLoader(data.TensorDataset(x, Y), 6, transform=data.Jitter(1))),
    ),
    "evaluate": (X, lambda x: sprat.Trainer(model(), sprat.SGD()).evaluate((x, Y)).loss),
    "evaluate's labels": (Y, lambda y: sprat.Trainer(model(), sprat.SGD()).evaluate((X, y)).confusion),
    "loader": (X, loaded),
    "loader's weights": (Y, lambda weights: loaded(X, weights=weights)),
    "moving transforms": (X, lambda x: loaded(x, [data.RandomCrop(3, 1), data.RandomFlip()])),
    "scaling transforms": (X, lambda x: loaded(x, [data.Normalize(1, 2), data.RandomRotation(20)])),
    "calibration": (X, int8),
    "calibration's labels": (Y, lambda y: int8((X, y))),
    "an export's outputs": (X, lambda x: exported().outputs(x)),
    "a stream": (X.reshape(-1, 3), streamed),
    "a weight": (X.reshape(6, 12), assigned),
    "a first input": (X, lambda x: Towers().forward((x, Y))[0]),
    "indices": (Y, lambda kinds: Towers().forward((X, kinds), training=True)[1]),
    "fit's indices": (Y, lambda kinds: towers_fitted(kinds, ONE_HOT)),
    "a second target": (ONE_HOT, lambda target: towers_fitted(Y, target)),
    "a second gradient": (ONE_HOT, towers_gradient),
    "spectra": (X, lambda x: nn.Spectrogram(2, 1).forward(x)),
    "an ensemble": (X, lambda x: nn.Ensemble(model(), model()).predict_proba(x)),
    "fit_many": (X, lambda x: many(x, X)),
    "fit_many's validation": (X, lambda x: many(X, x)),
}
SLOW = list(CALLS)[list(CALLS).index("a first input") :]  # these compile for each form of an array
NAMES = [pytest.param(name, marks=pytest.mark.slow if name in SLOW else ()) for name in CALLS]
NOT_FINITE = {"NaN", "infinite", "past float32"}
ACCEPTED = {
    **dict.fromkeys(["forward", "predict", "frozen", "spectra", "an ensemble"], frozenset({"empty"})),
    "an export's outputs": {"empty"},
    **dict.fromkeys(["backward", "moving transforms", "scaling transforms", "a weight"], NOT_FINITE),
    "a second gradient": NOT_FINITE | {"None"},
    "fit's weights": {"None"},
    "loader's weights": {"None", "past float32"},
    "calibration": {"None"},
    "a stream": {*NOT_FINITE, "empty"},
    "loader": set(BAD),  # it only moves what it is given
}


@pytest.mark.parametrize("name", NAMES)
def test_equal_values_give_equal_results(name):
    plain, call = CALLS[name]
    wanted = call(plain)
    mixed = [(rng.choice(list(TYPES)), rng.choice(list(LAYOUTS))) for rng in rounds(0.5)]
    takes_objects = "transforms" not in name and name != "fit on a loader"  # these say that they need numbers
    for forms in [(form,) for form in EQUAL if form != "object" or takes_objects] + mixed:
        odd = plain
        for form in forms:
            odd = EQUAL[form](odd)
        np.testing.assert_allclose(np.float64(call(odd)), wanted, 1e-5, 1e-6, err_msg=str(forms))
        assert np.array_equal(odd, plain)


@pytest.mark.parametrize("name", [name for name in NAMES if CALLS[name.values[0]][0].ndim > 1])
def test_arrays_that_repeat_without_memory(name):
    plain, call = CALLS[name]
    for corner in plain[:1], plain[..., :1], np.float32(1):
        repeated = np.broadcast_to(corner, plain.shape)
        np.testing.assert_allclose(call(repeated), call(repeated.copy()), 1e-5, 1e-6)


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("name", NAMES)
def test_bad_values_are_refused(name):
    plain, call = CALLS[name]
    for form, spoil in BAD.items():
        with works_or_explains() as right:
            call(spoil(plain))
            right(form in ACCEPTED.get(name, ()))
