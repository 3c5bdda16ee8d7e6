import os
import pickle
import shutil
import sys
import tarfile

import numpy as np
import pytest
from PIL import Image, ImageOps

from sprat import data
from sprat.data.images import cache as image_cache
from sprat.data.images import files as image_files
from sprat.data.images import folder as image_folder


def picture(width=160, height=120):
    """Smooth, and unlike itself under any flip or turn."""
    coarse = np.random.default_rng(0).integers(0, 256, (5, 5, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def loaded(root, size, **options):
    return np.concatenate([x for x, _ in data.DataLoader(data.ImageFolder(root, size, **options), 4)]) * 255


def distance(pixels, image):
    return np.abs(pixels - np.asarray(image.resize(pixels.shape[:2], Image.Resampling.BICUBIC))).mean()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(image_cache, "cache_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache" / "images"


@pytest.fixture(params=["simplejpeg", "Pillow"])
def either_decoder(request, monkeypatch):
    if request.param == "Pillow":
        monkeypatch.setattr(image_files, "HAS_SIMPLEJPEG", False)
        monkeypatch.setitem(sys.modules, "simplejpeg", None)


@pytest.fixture
def root(tmp_path):
    for k in range(11):
        save(Image.new("RGB", (9, 7), (20 * k, 0, 0)), tmp_path / "root" / "abc"[k // 4] / f"{k:02}.png")
    return tmp_path / "root"


@pytest.fixture
def decoded(monkeypatch):
    paths, decode = [], image_folder.decode_image
    monkeypatch.setattr(
        image_folder, "decode_image", lambda path, *rest: paths.append(path) or decode(path, *rest)
    )
    return paths


@pytest.mark.parametrize(
    ("width", "height", "size"),
    [(803, 517, 33), (161, 203, 96), (130, 120, 96), (40, 30, 64), (32, 32, 32), (500, 12, 11), (9, 300, 16)],
)
def test_jpegs_are_stretched_as_pillow_does(tmp_path, width, height, size, either_decoder):
    path = save(picture(width, height), tmp_path / "root/a/0.jpg", quality=95, subsampling=0)
    with Image.open(path) as image:
        assert distance(loaded(tmp_path / "root", size)[0], image) < 1
        assert distance(loaded(tmp_path / "root", size, scaled_decode=False)[0], image) < 1e-4


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_every_exif_orientation_loads_upright(tmp_path, suffix, either_decoder):
    upright = []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        stored = picture()
        save(stored, tmp_path / f"root/a/{orientation}.{suffix}", exif=exif, quality=95)
        stored.info["exif"] = exif.tobytes()
        upright.append(ImageOps.exif_transpose(stored))
    assert max(map(distance, loaded(tmp_path / "root", 24), upright)) < 3


def test_deep_and_transparent_pixels(tmp_path):
    save(Image.fromarray(np.full((4, 4), 100 * 257, np.uint16)), tmp_path / "root/a/0.png")
    save(Image.new("RGBA", (4, 4), (0, 0, 0, 51)), tmp_path / "root/a/1.png")
    np.testing.assert_allclose(loaded(tmp_path / "root", 2)[:, 0, 0], [[100] * 3, [204] * 3], atol=0.01)


def test_real_awkward_images(real_data, tmp_path, either_decoder):
    with tarfile.open(real_data / "photos/awkward-images.tar.gz") as archive:
        archive.extractall(tmp_path / "root", filter="data")
    folder = data.ImageFolder(tmp_path / "root", 32)
    assert len(folder) == 13
    for path, pixels in zip(folder.paths, loaded(folder.root, 32), strict=True):
        is_turned = "orientation" in path
        with Image.open(folder.root / "images/hopper.jpg" if is_turned else path) as image:
            rgba = np.asarray(image.convert("RGBA"), float)
            if image.mode == "I;16":
                rgba[..., :3] = np.asarray(image)[..., None] / 257
        on_white = 255 + (rgba[..., :3] - 255) * rgba[..., 3:] / 255
        assert distance(pixels, Image.fromarray(on_white.round().astype(np.uint8))) < 5, path


def test_litter_is_no_class_and_no_sample(root):
    for name in (
        ".ipynb_checkpoints/0.png",
        "__MACOSX/a/0.png",
        "a/._0.png",
        "a/.thumbs/0.png",
        "b/day 2/X.JPEG",
    ):
        save(picture(), root / name)
    (root / "a/Thumbs.db").touch()
    (root / "LICENSE.txt").touch()
    (root / "a/loop").symlink_to(root)
    folder = data.ImageFolder(root, 4)
    assert folder.classes == ["a", "b", "c"]
    assert np.bincount(folder.class_labels()).tolist() == [4, 5, 3]


def test_classes_are_matched_by_name(root):
    shutil.rmtree(root / "a")
    folder = data.ImageFolder(root, 4, classes=["a", "b", "c"])
    assert [label for _, label in folder] == [1] * 4 + [2] * 3
    with pytest.raises(ValueError, match=r"\['c'\]"):
        data.ImageFolder(root, 4, classes=["a", "b"])


def test_a_folder_on_the_wrong_level_is_refused(root, tmp_path):
    with pytest.raises(ValueError, match="one folder a class"):
        data.ImageFolder(root / "a", 4)
    shutil.copytree(root, tmp_path / "parts/train")
    with pytest.raises(ValueError, match="not classes"):
        data.ImageFolder(tmp_path / "parts", 4)
    shutil.copytree(root, tmp_path / "unpacked/photos")
    with pytest.raises(ValueError, match="only class"):
        data.ImageFolder(tmp_path / "unpacked", 4)


@pytest.mark.parametrize("use_cache", [True, False])
@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("bad.jpg", lambda content: b""),
        ("bad.jpg", lambda content: content[: len(content) // 2]),
        ("bad.png", lambda content: content[: len(content) // 2]),
    ],
)
def test_a_damaged_image_is_an_error_that_names_it(root, cache, name, damage, use_cache, either_decoder):
    path = save(picture(), root / "b" / name)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=name):
        loaded(root, 16, cache=use_cache)
    assert not list(cache.glob("*"))


@pytest.mark.skipif(not image_files.HAS_SIMPLEJPEG, reason="Pillow passes over damage inside a JPEG.")
def test_a_jpeg_that_lacks_its_middle_is_refused(root):
    path = save(picture(), root / "b/bad.jpg")
    path.write_bytes(path.read_bytes()[:1000] + path.read_bytes()[-500:])
    with pytest.raises(ValueError, match=r"bad\.jpg"):
        loaded(root, 16)


def test_the_cache_is_renewed_and_trimmed_while_it_is_in_use(root, cache):
    before = data.ImageFolder(root, 16)
    assert before.storage()
    save(Image.new("RGB", (9, 7), "white"), root / "a/00.png")
    after, other = data.ImageFolder(root, 16), data.ImageFolder(root, 17, cache_bytes=15_000)
    assert after.storage() and other.storage()
    assert (before[0][0].max(), after[0][0].min(), other[0][0].min()) == (0, 1, 1)
    del before, after
    assert len(list(cache.iterdir())) == 1


def test_only_new_and_changed_files_are_decoded_again(root, decoded):
    first = loaded(root, 5)
    np.testing.assert_array_equal(loaded(root, 5), first)
    assert len(decoded) == 11
    changed = root / "a/01.png"
    status = changed.stat()
    shutil.copyfile(root / "a/03.png", changed)
    os.utime(changed, ns=(status.st_atime_ns, status.st_mtime_ns))
    (root / "a/00.png").rename(root / "c/99.png")
    np.testing.assert_array_equal(loaded(root, 5), first[[3, *range(2, 11), 0]])
    assert sorted(decoded[11:]) == [str(changed), str(root / "c/99.png")]


@pytest.mark.parametrize(
    "damage", [lambda content: b"", lambda content: content[:-8], lambda content: content[:-99] + bytes(99)]
)
def test_a_damaged_cache_is_made_again(root, cache, damage):
    first = loaded(root, 5)
    (file,) = cache.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    np.testing.assert_array_equal(loaded(root, 5), first)


def test_the_cache_keeps_its_limit(root, cache):
    for size in 16, 17, 18, 19, 40:
        folder = data.ImageFolder(root, size, cache_bytes=35_000)
        assert data.DataLoader(folder, 4).native == (size < 40)
        assert 0 < sum(path.stat().st_size for path in cache.iterdir()) <= 35_000


def test_values_are_the_same_with_the_cache_without_it_and_in_a_copy(root, cache):
    save(picture(), root / "a/photo.jpg")
    expected = np.array([x for x, _ in data.ImageFolder(root, 12, cache=False)])
    cache.parent.touch()  # a cache that cannot be written
    np.testing.assert_array_equal(loaded(root, 12), expected * 255, strict=True)
    cache.parent.unlink()
    np.testing.assert_array_equal(loaded(root, 12), expected * 255, strict=True)
    folder = data.ImageFolder(root, 12)
    assert folder.storage()
    for dataset in folder, pickle.loads(pickle.dumps(folder)):
        np.testing.assert_array_equal([x for x, _ in dataset], expected)
