"""Small files that ask for more than Sprat's limits, opened with 2 GB of memory: oversized.py FOLDER."""

import gzip
import io
import json
import os
import resource
import struct
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import sprat
from sprat import data, nn
from sprat.tasks.sources.arrays import read_numpy_parts


def written(name, content, size=None):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    os.truncate(path, size or len(content))  # the rest is a hole, which takes no room
    return path


def idx(*shape):
    return data.read_idx(
        written("idx", gzip.compress(struct.pack(f">4B{len(shape)}I", 0, 0, 8, len(shape), *shape)))
    )


def tar(size, kind=tarfile.REGTYPE, count=1):
    member = tarfile.TarInfo("train.bin")
    member.size, member.type = size, kind
    return data.read_cifar(
        written("tar", gzip.compress(member.tobuf(tarfile.GNU_FORMAT) * count + bytes(1024)))
    )


def cifar(name, content, size=None):
    for part in "train", "test":
        written(f"{name}/{part}", content, size)
    return data.read_cifar(name)


def image(kind, side):
    Image.new("RGB", (8, 8)).save(buffer := io.BytesIO(), kind)
    content = bytearray(buffer.getvalue())
    if kind == "png":
        content[16:24] = struct.pack(">2I", side, side)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    else:
        at = content.index(b"\xff\xc0") + 5
        content[at : at + 4] = struct.pack(">2H", side, side)
    written(f"{kind}/class/image.{kind}", content)
    return data.ImageFolder(kind, 8, cache=False)[0]


def image_without_pillows_limit():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Image, "MAX_IMAGE_PIXELS", None)
        image("png", 30_000)


def records(label=0, meta_bytes=None, **meta):
    written("records/images.bin", bytes(4))
    written("records/labels.bin", struct.pack("<i", label))
    written(
        "records/meta.json",
        json.dumps({"n_images": 1, "n_patches": 1, "patch_flat": 1} | meta).encode(),
        meta_bytes,
    )
    return data.PatchRecords("records")


def npz():
    with zipfile.ZipFile("npz", "w") as archive:
        archive.writestr("x.npy", b"")
        archive.infolist()[0].file_size = 1 << 40
    return read_numpy_parts(Path("npz"), None)


def layer(kind, *inside, **settings):
    return {"type": kind, "trainable": True, "settings": settings, "layers": inside}


def nested(depth):
    return layer("Residual", nested(depth - 1)) if depth else layer("ReLU")


def model(*layers, shape=(4,), metadata="{}", weights=None):
    facts = {"model": layer("Sequential", *layers), "task": "values", "input_shape": shape, "classes": None}
    text, weights = f'{json.dumps(facts)[:-1]}, "metadata": {metadata}}}', weights or {}
    checksum = zlib.crc32(text.encode() + b"".join(weights.values()))
    header = {"kind": "model", "version": 1, "crc32": checksum, "description": text}
    safetensors.numpy.save_file(weights, "model", {"sprat": json.dumps(header)})
    return sprat.load("model").predict(np.broadcast_to(np.float32(0), (1, *shape)))


def conv(**settings):
    one = layer("Conv2D", in_channels=1, out_channels=1, kernel_size=1, bias=False, **settings)
    return model(one, shape=(4, 4, 1), weights={"0.weight": np.ones((1, 1, 1, 1), np.float32)})


def peak_kilobytes():
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


REFUSALS = [
    ("16 GiB", lambda: idx(100_000, 1000, 1000)),
    ("has only 0", lambda: idx(15_000, 1000, 1000)),
    ("16 GiB", npz),
    ("2 GiB", lambda: tar(3 << 30)),
    ("damaged", lambda: tar((2 << 30) - 1)),
    ("damaged", lambda: tar(3 << 30, tarfile.GNUTYPE_LONGNAME)),
    ("more than 10,000", lambda: tar(0, count=10_001)),
    ("2 GiB", lambda: cifar("large", b"", 3 << 30)),
    ("does not hold rows", lambda: cifar("memo", b"\x80\x02}r\xff\xff\xff\x7f.")),
    ("cannot be read", lambda: cifar("long", b"\x80\x02}T\xff\xff\xff\x7f.")),
    ("in place of a name", lambda: cifar("deep", b"\x80\x02})" + b"\x85" * 200_000 + b"Ns.")),
    (
        "does not hold rows",
        lambda: cifar("doubling", b"\x80\x02}U\x06labelsK\x00" + b"q\x00h\x00\x86" * 60 + b"s."),
    ),
    ("pixels", lambda: image("png", 30_000)),
    ("pixels", lambda: image("jpeg", 30_000)),
    ("250,000,000", image_without_pillows_limit),
    ("8192", lambda: data.ImageFolder("png", 10**5)),
    ("should have", lambda: records(n_images=10**12)),
    ("99999", lambda: records(label=2**31 - 1)),
    ("16 MiB", lambda: records(meta_bytes=3 << 30)),
    ("100,000", lambda: data.FirmwareDataset([[0]], [2**40])),
    ("1,073,741,824", lambda: model(layer("Dense", in_features=10**6, out_features=10**6))),
    ("need the shape", lambda: model(*[layer("Dense", in_features=2**15, out_features=2**15)] * 100)),
    ("2,000 layers", lambda: model(*[layer("ReLU")] * 2001)),
    ("32 deep", lambda: model(nested(32))),
    ("100 deep", lambda: model(metadata="[" * 500 + "]" * 500)),
    ("damaged", lambda: model(metadata="[" * 100_000 + "]" * 100_000)),
    ("134,217,728", lambda: model(layer("ReLU"), shape=(10**6, 10**6))),
    ("32 axes", lambda: model(layer("Reshape", shape=[4] + [1] * 100))),
    ("134,217,728", lambda: conv(padding=10**6, stride=10**6)),
    ("134,217,728", lambda: conv(stride=10**30)),
    ("134,217,728", lambda: nn.Attention(1, 1).forward(np.zeros((1, 200_000, 1)))),
]

if __name__ == "__main__":
    os.chdir(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
    assert model(nested(31), *[layer("Flatten")] * 1968).shape == (1, 4)  # just within the limits
    before = peak_kilobytes()
    for number, (message, attempt) in enumerate(REFUSALS):
        print(number, message, flush=True)
        with pytest.raises(ValueError, match=message):
            attempt()
        assert peak_kilobytes() - before < 100_000
    written("huge/class/scan.tif", b"", 3 << 30)
    with pytest.raises(OSError, match=r"not enough memory.*scan"):  # within the limits, but not the cap
        data.ImageFolder("huge", 8, cache=False)[0]
