import pickle

import numpy as np
import pytest

import sprat
from sprat import data, nn
from sprat.arrays import Field
from sprat.compiler import I64, Routine, integer, slot, wrap
from sprat.kernels.augment import augment, output_shape
from sprat.kernels.batch import CONTROL_WORDS, COUNT, KEY, SIZE, Batch
from sprat.samples import storage_of


def pixels(*shape):
    return np.random.default_rng(0).integers(1, 256, shape, dtype=np.uint8)


def signals(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def epoch(loader):
    return np.concatenate([batch[0] for batch in loader])


def through(x, *transforms, batch_size=7, **options):
    return epoch(data.DataLoader(data.TensorDataset(x), batch_size, transform=transforms, **options))


@pytest.mark.parametrize(("shape", "size", "padding"), [((6, 7, 3), (6, 7), 2), ((9, 8), (5, 5), 0)])
def test_a_crop_is_any_window_of_the_padded_image(shape, size, padding):
    image = pixels(*shape)
    padded = np.pad(image, [(padding, padding)] * 2 + [(0, 0)] * (len(shape) - 2))
    windows = {
        padded[top : top + size[0], left : left + size[1]].tobytes()
        for top in range(padded.shape[0] - size[0] + 1)
        for left in range(padded.shape[1] - size[1] + 1)
    }
    crops = through(np.broadcast_to(image, (600, *shape)), data.RandomCrop(size, padding))
    assert crops.dtype == np.uint8
    assert {crop.tobytes() for crop in crops} == windows


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((3, 37, 3), "u1"),
        ((4, 17), "f4"),
        ((2, 1, 1), "i2"),
        ((3, 5, 7), "f8"),
        ((3, 4), "f2"),
        ((3, 4), ">i4"),
    ],
)
def test_a_flip_mirrors_and_keeps_the_dtype(shape, dtype):
    x = pixels(5, *shape).astype(dtype)
    (flipped,) = next(iter(data.DataLoader(data.TensorDataset(x), 5, transform=data.RandomFlip(1))))
    assert flipped.dtype == x.dtype
    np.testing.assert_array_equal(flipped, x[:, :, ::-1])


def test_a_flip_happens_with_its_probability():
    x = np.tile([[1, 2]], (4000, 1, 1))
    assert (through(x, data.RandomFlip(0.25), batch_size=500)[:, 0, 0] == 2).mean() == pytest.approx(
        0.25, abs=0.03
    )


def test_a_signal_is_padded_and_cut_in_time_only():
    signal = pixels(20, 3)
    padded = np.pad(signal, [(2, 2), (0, 0)])
    crops = through(np.broadcast_to(signal, (200, 20, 3)), data.RandomCrop((18, 3), 2))
    assert {crop.tobytes() for crop in crops} == {padded[start : start + 18].tobytes() for start in range(7)}


def test_a_signal_stays_one_after_a_crop():
    with pytest.raises(ValueError, match="mix up the channels"):
        through(pixels(2, 20, 3), data.RandomCrop((3, 3)), data.RandomFlip())
    assert through(pixels(2, 20, 3), lambda x: x[..., None], data.RandomFlip()).shape == (2, 20, 3, 1)


def test_recordings_are_signals_even_where_they_are_square(tmp_path):
    rows = [f"{k % 7},{k % 5},{k % 3},{k % 11},{'ab'[k // 40]}" for k in range(80)]
    (tmp_path / "log.csv").write_text("\n".join(["p,q,r,s,label", *rows]), encoding="utf-8")
    log = data.read_recordings(tmp_path / "log.csv", label="label", window=4)
    for dataset in log, log.split()[0], data.Subset(log, [0]):
        with pytest.raises(ValueError, match="mix up the channels"):
            data.DataLoader(dataset, 2, transform=data.RandomFlip())


@pytest.mark.parametrize("shape", [(28, 28), (112, 92), (128, 64), (20, 6, 1)])
def test_grey_images_are_not_taken_for_signals(shape):
    x = pixels(2, *shape)
    np.testing.assert_array_equal(through(x, data.RandomFlip(1)), x[:, :, ::-1])


def test_cutout_blanks_one_square_anywhere():
    x = pixels(300, 6, 7, 3)
    corners = set()
    for image, result in zip(x.copy(), through(x, data.Cutout(3)), strict=True):
        top, left, _ = np.argwhere(result == 0)[0]
        image[top : top + 3, left : left + 3] = 0
        np.testing.assert_array_equal(result, image)
        corners.add((top, left))
    assert corners == {(top, left) for top in range(4) for left in range(5)}


@pytest.mark.parametrize("shape", [(5, 7, 3), (1,), (3, 37), (11, 6)])
def test_normalize_follows_the_formula(shape):
    x, mean, std = pixels(9, *shape), np.arange(shape[-1]) / 7, np.arange(1, shape[-1] + 1) / 3
    result = through(Field(x, 255.0), data.Normalize(mean, std))
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, (x / 255 - mean) / std, atol=1e-6)


def test_jitter_is_independent_gaussian_noise():
    std = np.array([0.1, 1.0, 3.0])
    x = signals(500, 67, 3)
    noise = (through(x, data.Jitter(std)) - x) / std
    for power, moment in (1, 0), (2, 1), (4, 3):
        np.testing.assert_allclose((noise**power).mean((0, 1)), moment, atol=0.02 * power**1.5)
    for axis in range(3):
        assert abs((noise * np.roll(noise, 1, axis)).mean()) < 0.02


def test_random_scale_has_one_factor_a_sample():
    factors = through(np.full((3000, 5, 2), 2.0), data.RandomScale(0.1), batch_size=500) / 2
    assert (factors == factors[:, :1, :1]).all()
    assert (factors.mean(), factors.std()) == pytest.approx((1, 0.1), abs=0.006)


@pytest.mark.parametrize("degrees", [15, 180])
def test_a_rotation_turns_all_triads_alike(degrees):
    window = signals(19, 6)
    window[:3, :3] = np.eye(3)
    turned = through(np.broadcast_to(window, (2000, 19, 6)), data.RandomRotation(degrees), batch_size=500)
    matrices = turned[:, :3, :3].astype(float)
    np.testing.assert_allclose(turned.reshape(2000, -1, 3), window.reshape(-1, 3) @ matrices, atol=1e-5)
    np.testing.assert_allclose(matrices @ matrices.mT, np.tile(np.eye(3), (2000, 1, 1)), atol=1e-5)
    angles = np.degrees(np.arccos(np.clip((np.trace(matrices, 0, 1, 2) - 1) / 2, -1, 1)))
    np.testing.assert_allclose(np.quantile(angles, [0.25, 0.5, 1]) / degrees, [0.25, 0.5, 1], atol=0.03)
    axes = (matrices - matrices.mT)[:, [1, 2, 0], [2, 0, 1]]
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    np.testing.assert_allclose(axes.T @ axes / 2000, np.eye(3) / 3, atol=0.03)
    np.testing.assert_allclose(axes.mean(0), 0, atol=0.05)


@pytest.mark.parametrize(("shape", "dtype"), [((200,), "f4"), ((200, 3), "i2"), ((200, 37), "f4")])
def test_a_warp_takes_the_nearest_rows_along_a_line(shape, dtype):
    signal = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    loader = data.DataLoader(
        data.TensorDataset(np.broadcast_to(signal, (1000, *shape))), 500, transform=data.TimeWarp(0.1, 0.2, 1)
    )
    warped = epoch(loader)
    assert warped.dtype == signal.dtype
    rows = (warped.reshape(1000, 200, -1)[..., 0] // signal[0].size).astype(int)
    np.testing.assert_array_equal(warped, signal[rows])
    time = np.arange(200) - 99.5
    speeds, middles = np.polyfit(time[40:160], rows[:, 40:160].T, 1)
    assert abs((middles[:, None] + speeds[:, None] * time).clip(0, 199) - rows).max() < 1.5
    quartiles = [0, 0.25, 0.5, 0.75, 1]
    np.testing.assert_allclose(np.quantile(speeds, quartiles), np.linspace(0.8, 1.2, 5), atol=0.02)
    np.testing.assert_allclose(np.quantile(middles - 99.5, quartiles), np.linspace(-20, 20, 5), atol=2)
    assert abs(np.corrcoef(speeds, middles)[0, 1]) < 0.1


def test_a_warp_happens_with_its_probability():
    x = np.broadcast_to(signals(300), (4000, 300))
    moved = (through(x, data.TimeWarp(p=0.25), batch_size=500) != x).any(1)
    assert moved.mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(("length", "amount"), [(1, 1), (7, 0), (8, 0)])
def test_a_warp_with_no_room_changes_nothing(length, amount):
    x = signals(20, length, 2)
    np.testing.assert_array_equal(through(x, data.TimeWarp(amount, amount, 1)), x)


def test_a_warp_inside_fit_gives_the_loaders_samples():
    dataset = data.TensorDataset(signals(32, 20, 2), np.arange(32) % 2)
    native, iterated = (data.DataLoader(dataset, 16, transform=data.TimeWarp(0.2)) for _ in range(2))
    assert native.native
    one, other = (sprat.Trainer(nn.Sequential(nn.Flatten(), nn.Dense(40, 2)), sprat.SGD(0.1)) for _ in "ab")
    one.fit(native, 1, progress=False)
    for x, y in iterated:
        other.step(x, y)
    np.testing.assert_allclose(one.model[1].weight, other.model[1].weight, atol=1e-6)


AUGMENTS = (data.RandomCrop(8, 2), data.RandomFlip(), data.Jitter(0.1), data.Cutout(2))


def test_draws_depend_on_seed_epoch_and_sample_alone():
    x = pixels(40, 8, 8, 3)
    loader = data.DataLoader(data.TensorDataset(x), 7, transform=AUGMENTS)
    first, second = epoch(loader), epoch(loader)
    for other in second, through(x, *AUGMENTS, seed=1):
        assert (first != other).any((1, 2, 3)).all()
    np.testing.assert_array_equal(through(x, *AUGMENTS, batch_size=40, threads=3), first)
    np.testing.assert_array_equal(through(x, *AUGMENTS, rank=1, world_size=2), first[1::2])
    for threads in 1, 3:
        plain = data.DataLoader([(image,) for image in x], 5, transform=AUGMENTS, threads=threads)
        np.testing.assert_array_equal(epoch(plain), first)
    loader.set_epoch(1)
    np.testing.assert_array_equal(epoch(pickle.loads(pickle.dumps(loader))), second)


def test_a_sample_that_is_drawn_again_is_augmented_anew():
    dataset = data.TensorDataset(pixels(20, 8, 8, 3))
    weighted = data.DataLoader(dataset, 4, transform=AUGMENTS, weights=np.eye(20)[3])
    repeated = data.DataLoader(data.Subset(dataset, [3] * 20), 4, transform=AUGMENTS)
    for loader in weighted, repeated:
        assert len({sample.tobytes() for sample in epoch(loader)}) == 20


def test_functions_and_built_in_transforms_run_in_order_on_the_first_field():
    x = pixels(6, 4, 17).astype(np.float32)
    steps = [data.RandomFlip(1), lambda batch: batch * 2, data.Normalize(1, 2)]
    samples = [{"image": image, "id": k} for k, image in enumerate(x)]
    (batch,) = data.DataLoader(samples, 6, transform=steps)
    np.testing.assert_array_equal(batch["image"], x[:, :, ::-1] - 0.5)
    np.testing.assert_array_equal(batch["id"], range(6))
    np.testing.assert_array_equal(through(x, *steps), batch["image"])
    noise = through(np.zeros((4, 50), np.float32), data.Jitter(1), np.negative, data.Jitter(1))
    assert noise.std() > 1


@pytest.mark.parametrize("options", [{"shuffle": True}, {"weights": np.arange(30)}])
def test_the_trainers_kernel_gives_the_loaders_bits(options):
    whole = data.TensorDataset(Field(pixels(45, 9, 18, 3)[:, :, ::2], 255.0), np.zeros(45, int))
    dataset = data.Subset(whole, np.arange(44, 14, -1))
    iterated, native = (data.DataLoader(dataset, 8, transform=AUGMENTS, **options) for _ in range(2))
    assert native.native
    storage, plan = storage_of(dataset), native.begin_epoch()
    field, rows, control = storage.fields[0], storage.locate(plan.order), np.zeros(CONTROL_WORDS, np.int64)
    control[[COUNT, SIZE, KEY]] = 30, 8, plan.key
    lanes_last = np.empty((*output_shape(AUGMENTS, (9, 9, 3)), 4), np.float32)
    x = np.moveaxis(lanes_last, -1, 0)
    batch = Batch(wrap(control), integer(0), integer(0))
    shard = Routine(augment, wrap(x), field.slot(), slot((30,), I64), batch, 255.0, AUGMENTS)
    parts = []
    for start in range(0, 30, 4):
        shard(x, field.array, rows, control, start // 8, start % 8)
        parts.append(x.copy())
    np.testing.assert_array_equal(np.concatenate(parts)[:30], epoch(iterated))


@pytest.mark.parametrize(
    ("make", "shape", "message"),
    [
        (lambda: data.RandomCrop(32, 4), (3, 32, 32), "Channels come last"),
        (lambda: data.RandomFlip(), (5,), "height, width"),
        (lambda: data.Cutout(9), (8, 8), "does not fit"),
        (lambda: data.Normalize([1, 2, 3], 1), (8, 8), "3 channels"),
        (lambda: data.RandomRotation(10), (8, 4), "triads"),
        (lambda: data.RandomRotation(10), (8, 8, 3), "not images"),
        (data.TimeWarp, (8, 8, 3), "time, channels"),
        (lambda: data.TimeWarp(shift=5), (8, 3), "share of the length"),
        (lambda: data.TimeWarp(stretch=-0.1), (8, 3), "share of the speed"),
        (lambda: data.Normalize(0, 0), (4,), "std"),
        (lambda: data.Normalize(np.zeros((3, 1, 1)), 1), (4,), "mean"),
        (lambda: data.Jitter(float("nan")), (4,), "std"),
        (lambda: data.RandomFlip(2), (4, 4), "from 0 to 1"),
        (lambda: data.RandomCrop(0), (4, 4), "at least 1"),
        (lambda: data.RandomFlip, (4, 4), "not the class"),
        (lambda: lambda batch: None, (4,), "returned None"),
        (data.RandomFlip, (128, 6), "mix up the channels"),
        (data.RandomFlip, (256, 64), "mix up the channels"),
        (lambda: data.RandomCrop(4), (128, 6), "mix up the channels"),
        (lambda: data.RandomCrop(100, 50), (128, 6), r"RandomCrop\(\(100, 6\)\)"),
        (data.RandomFlip, (3, 32, 32), "channels first"),
    ],
)
def test_a_transform_that_cannot_work_says_why(make, shape, message):
    with pytest.raises((ValueError, TypeError), match=message):
        through(np.zeros((3, *shape), np.float32), make())
