"""Every reader gives the clean file's result, another valid one where nothing can tell, or a clear error."""

import gzip
import io
import json
import pickle
import shutil
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from robustness.fuzzing import EDGES, mutated_bytes, mutated_json, rounds, works_or_explains
from train.resumable import fit

import sprat
from sprat import data, nn
from sprat.compiler import cache
from sprat.data.images import cache as image_cache
from sprat.tasks.sources.arrays import read_numpy_parts
from sprat.tensor_file import read_tensors, write_tensors

FIXTURES = Path(__file__).parent.parent / "fixtures"
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 3072), np.uint8)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_idx(tmp_path, pack):
    array, path = np.arange(24, dtype=">i2").reshape(2, 3, 4), tmp_path / "idx"
    content = struct.pack(">4B3I", 0, 0, 0x0B, 3, *array.shape) + array.tobytes()
    for rng in rounds(300):
        path.write_bytes(pack(damaged := mutated_bytes(rng, content, 16)))
        with works_or_explains(path) as right:
            found = data.read_idx(path)
            right(damaged[4:] == struct.pack(f">{found.ndim}I", *found.shape) + found.byteswap().tobytes())
        path.write_bytes(mutated_bytes(rng, gzip.compress(content, mtime=0)))
        with works_or_explains(path) as right:
            right(np.array_equal(data.read_idx(path), array))


def python2_pickle():
    """As in the real archives, with strings for bytes."""
    return (
        b"\x80\x02}q\x01(U\x0bfine_labels]q\x02(K\x07K\x63eU\x04datacnumpy.core.multiarray\n_reconstruct\n"
        b"cnumpy\nndarray\nK\x00\x85U\x01b\x87Rq\x03(K\x01K\x02M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R"
        b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T\x00\x18\x00\x00"
        + PIXELS.tobytes()
        + b"tbu."
    )


def cifar_files(version):
    if version == "binary":
        records = np.column_stack([[0, 0], [7, 99], PIXELS]).astype(np.uint8).tobytes()
        names = "\n".join(f"c{k}" for k in range(100)).encode()
        return {"train.bin": records, "test.bin": records, "fine_label_names.txt": names}
    batch = (
        python2_pickle()
        if version == 2
        else pickle.dumps({b"fine_labels": [7, 99], b"data": PIXELS}, version)
    )
    return {
        "train": batch,
        "test": batch,
        "meta": pickle.dumps({"fine_label_names": [*map(str, range(100))]}),
    }


def is_clean_cifar(parts):
    images = PIXELS.reshape(2, 3, 32, 32).transpose(0, 2, 3, 1)
    return all(
        np.array_equal(part.fields[0].array, images) and part.class_labels().tolist() == [7, 99]
        for part in parts
    )


@pytest.mark.filterwarnings("ignore:invalid escape")
@pytest.mark.parametrize("version", ["binary", 2, 4, 5])
def test_cifar_folders(tmp_path, version):
    files = cifar_files(version)
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert is_clean_cifar(data.read_cifar(tmp_path))
    for rng in rounds(150):
        name = rng.choice(list(files))
        (tmp_path / name).write_bytes(mutated_bytes(rng, files[name], 250))
        with works_or_explains(tmp_path) as right:
            right(
                all(
                    x.shape == (32, 32, 3) and 0 <= y < 100
                    for part in data.read_cifar(tmp_path)
                    for x, y in part
                )
            )
        (tmp_path / name).write_bytes(files[name])


def tar_of(files, compression=""):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{'long' * 30}/{name}")  # which takes an extended header
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz"])
def test_compressed_cifar_archives(tmp_path, compression):
    content, path = tar_of(cifar_files("binary"), compression), tmp_path / "archive"
    for rng in rounds(50):
        path.write_bytes(mutated_bytes(rng, content))
        with works_or_explains(path) as right:
            right(is_clean_cifar(data.read_cifar(path)))


def test_tar_headers_with_right_checksums(tmp_path):
    content, path = tar_of(cifar_files("binary")), tmp_path / "archive"
    starts = [at for at in range(0, len(content), 512) if content[at + 257 : at + 262] == b"ustar"]
    for rng in rounds(200):
        at = rng.choice(starts)
        header = bytearray(content[at : at + 512])
        header[156] = rng.choice([header[156], *b"01256LKSxg"])
        size = rng.choice([-512, -1024, -1536, 100, 512, *EDGES])
        header[124:136] = rng.choice([header[124:136], tarfile.itn(size, 12, tarfile.GNU_FORMAT)])
        header[148:156] = b"%06o\0 " % tarfile.calc_chksums(header)[0]
        rest = rng.choice([content[at + 512 :], mutated_bytes(rng, content[at + 512 :], 150)])
        path.write_bytes(content[:at] + header + rest)
        with works_or_explains(path) as right:
            right(all(x.shape == (32, 32, 3) for part in data.read_cifar(path) for x, _ in part))


def test_patch_records(tmp_path):
    shutil.copytree(FIXTURES / "patch_records_v1", tmp_path, dirs_exist_ok=True)
    files = {path: path.read_bytes() for path in sorted(tmp_path.iterdir())}
    for rng in rounds(400):
        path = rng.choice([*files, tmp_path / "meta.json", tmp_path / "meta.json"])
        if path.suffix == ".json" and rng.random() < 0.8:
            path.write_text(json.dumps(mutated_json(rng, json.loads(files[path]))))
        else:
            path.write_bytes(mutated_bytes(rng, files[path]))
        with works_or_explains(tmp_path) as right:
            records = data.PatchRecords(tmp_path)
            right(b"".join(x.tobytes() for x, _ in records) == (tmp_path / "images.bin").read_bytes())
            right(all(0 <= y < len(records.classes) for _, y in records))
        path.write_bytes(files[path])


def weights_of(model):
    return {name: parameter.value.tobytes() for name, parameter in model.named_parameters().items()}


def test_model_bytes(tmp_path):
    content, path = (FIXTURES / "model-1.safetensors").read_bytes(), tmp_path / "model"
    clean = weights_of(sprat.load(FIXTURES / "model-1.safetensors"))
    length = int.from_bytes(content[:8], "little")
    header = json.loads(content[8 : 8 + length])
    for rng in rounds(300):
        text = json.dumps(mutated_json(rng, header)).encode()
        if rng.random() < 0.2:
            inner = json.dumps(mutated_json(rng, json.loads(header["__metadata__"]["sprat"])))
            text = json.dumps(header | {"__metadata__": {"sprat": inner}}).encode()
        elif rng.random() < 0.2:
            text = json.dumps(header).encode().replace(b"F32", rng.choice([b"I32", b"U32"]), 1)
        rebuilt = len(text).to_bytes(8, "little") + text + content[8 + length :]
        for damaged in rebuilt, mutated_bytes(rng, content):
            path.write_bytes(damaged)
            with works_or_explains(path) as right:
                right(weights_of(sprat.load(path)) == clean)


def rewritten(path, kind, description, tensors):
    """With a right checksum, as another program would write it. False if Sprat's writer refuses."""
    with works_or_explains("plain JSON") as right:
        write_tensors(path, kind, 1, description, tensors)
        right(path.exists())
        return True
    return False


def test_model_descriptions(tmp_path):
    (description, weights), path = (
        read_tensors(FIXTURES / "model-1.safetensors", "model", 1),
        tmp_path / "model",
    )
    description["metadata"], stored = {}, {array.tobytes() for array in weights.values()}
    x = np.linspace(-1, 1, 48).reshape(1, *description["input_shape"])
    for rng in rounds(150):
        model = None
        with works_or_explains(path) as right:
            model = rewritten(path, "model", mutated_json(rng, description), weights) and sprat.load(path)
            right(not model or set(weights_of(model).values()) <= stored)
        if model:
            with works_or_explains() as right:
                model.summary()
                right(len(model.predict(x)) == 1)
                model.save(path)


def test_checkpoints(tmp_path):
    fixture, path = FIXTURES / "checkpoint-1.safetensors", tmp_path / "run"
    facts, tensors = read_tensors(fixture, "checkpoint", 1)
    identity = {"identity": facts.pop("identity")}
    for rng in rounds(60):
        name, changed, odd = rng.choice(sorted(tensors)), facts, dict(tensors)
        if rng.random() < 0.8:
            changed = mutated_json(rng, facts)
        elif rng.random() < 0.5:
            del odd[name]
        else:
            odd[name] = rng.choice([odd[name].reshape(-1)[:1], odd[name].view(np.int32)])
        if rewritten(path, "checkpoint", identity | changed if isinstance(changed, dict) else changed, odd):
            with works_or_explains() as right:
                right(len(fit(path)[1].loss) <= 6)
        path.write_bytes(damaged := mutated_bytes(rng, fixture.read_bytes()))
        if rng.random() < 0.2:
            with works_or_explains(path) as right:
                right(len(fit(path)[1].loss) == 6)
                continue
            assert path.read_bytes() == damaged


def encoded(pixels, kind):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


@pytest.mark.filterwarnings("ignore")  # Pillow remarks on much of what it meets
@pytest.mark.parametrize("kind", ["jpeg", "png", "bmp", "gif", "ppm", "webp", "tiff"])
def test_images(tmp_path, kind):
    content, path = encoded(PIXELS[0].reshape(32, 32, 3), kind), tmp_path / f"class/image.{kind}"
    path.parent.mkdir()
    for rng in rounds(30):
        path.write_bytes(mutated_bytes(rng, content, 200))
        with works_or_explains(path) as right:
            right(data.ImageFolder(tmp_path, 16, cache=False)[0][0].shape == (16, 16, 3))


def test_a_damaged_image_cache_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr(image_cache, "cache_folder", lambda: tmp_path / "cache")
    (tmp_path / "set/a").mkdir(parents=True)
    images = PIXELS.reshape(-1, 8, 8, 3)[:5]
    for number, image in enumerate(images):
        (tmp_path / f"set/a/{number}.png").write_bytes(encoded(image, "png"))
    data.ImageFolder(tmp_path / "set", 8).storage()
    (file,) = (tmp_path / "cache/images").iterdir()
    content = file.read_bytes()
    swapped = content[:16] + content[32:48] + content[16:32] + content[48:]
    for damaged in swapped, *[mutated_bytes(rng, content, rng.choice([100, None])) for rng in rounds(100)]:
        file.unlink()
        file.write_bytes(damaged)
        assert np.array_equal(data.ImageFolder(tmp_path / "set", 8).storage().fields[0].array, images)


def test_damaged_object_code_is_never_used(tmp_path, monkeypatch):
    monkeypatch.setenv("SPRAT_CACHE", str(tmp_path))
    cache.write("key", code := PIXELS[0, :300].tobytes())
    content = (tmp_path / "kernels/key").read_bytes()
    for rng in rounds(200):
        (tmp_path / "kernels/key").write_bytes(damaged := mutated_bytes(rng, content))
        assert cache.read("key") == (code if damaged == content else None)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_numpy_files(tmp_path, save):
    x, buffer, path = PIXELS.reshape(-1, 4)[:6], io.BytesIO(), tmp_path / "arrays"
    save(buffer, x, *[np.arange(6) % 2][: save is not np.save])
    for rng in rounds(200):
        path.write_bytes(mutated_bytes(rng, buffer.getvalue()))
        with works_or_explains(path) as right:
            (part,) = read_numpy_parts(path, None).values()
            right(save is np.save or np.array_equal(part.fields[0].array, x))


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    nested = {}
    for _ in range(5000):
        nested = {"inner": nested}
    for name, value in (
        ("task", "sorting"),
        ("input_shape", (0,)),
        ("seed", -1),
        ("metadata", nested),
    ):
        model = nn.MLP([2, 2])
        setattr(model, name, value)
        with pytest.raises(ValueError, match=name):
            model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
