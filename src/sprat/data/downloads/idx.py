"""IDX files, the format of MNIST."""

import gzip
import math
import struct
import zlib
from typing import BinaryIO

import numpy as np

from sprat.arrays import Array, Field
from sprat.data.dataset import TensorDataset
from sprat.files import PathLike, as_path, reading

MOST_BYTES = 16 << 30
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_CHUNK = 1 << 20


def read_idx(path: PathLike) -> Array:
    """One IDX file, plain or gzipped, as an array in this machine's byte order."""
    with reading(path), as_path(path).open("rb") as file:
        try:
            return _parse(gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file, path)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(
                f"{path} is a damaged or cut-off gzip file ({error}). Download it again."
            ) from None


def _parse(file: BinaryIO | gzip.GzipFile, path: PathLike) -> Array:
    magic = file.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES or not 1 <= magic[3] <= 32:
        raise ValueError(f"{path} is not an IDX file: it starts with {magic!r}.")
    header = file.read(4 * magic[3])
    if len(header) < 4 * magic[3]:
        raise ValueError(f"{path} is cut off inside its header.")
    shape, dtype = struct.unpack(f">{magic[3]}I", header), np.dtype(_TYPES[magic[2]])
    size = math.prod(shape) * dtype.itemsize
    if math.prod(filter(None, shape)) * dtype.itemsize > MOST_BYTES:
        raise ValueError(
            f"{path} declares the shape {shape}, which is past the limit of {MOST_BYTES >> 30} GiB."
        )
    content = bytearray()  # grows with what is really there, whatever the header claims
    while len(content) <= size and (chunk := file.read(_CHUNK)):
        content += chunk
    if len(content) != size:
        found = f"only {len(content):,}" if len(content) < size else "more"
        raise ValueError(f"{path} should hold {size:,} bytes of data for the shape {shape}, but has {found}.")
    array = np.frombuffer(content, dtype).reshape(shape)
    return array if dtype.isnative else array.byteswap(inplace=True).view(dtype.newbyteorder())


def read_idx_pair(
    samples_path: PathLike, labels_path: PathLike, classes: list[str] | None = None
) -> TensorDataset:
    """Samples and their labels. Bytes stay bytes in memory, and are seen as float32 in [0, 1]."""
    samples, labels = read_idx(samples_path), read_idx(labels_path)
    if labels.ndim != 1 or labels.dtype.kind == "f":
        raise ValueError(
            f"{labels_path} should hold one whole number a sample, not {labels.dtype} {labels.shape}."
        )
    if len(samples) != len(labels):
        raise ValueError(
            f"{samples_path} has {len(samples):,} samples, but {labels_path} {len(labels):,} labels."
        )
    field = Field(samples, 255.0 if samples.dtype == np.uint8 else 1.0)
    return TensorDataset(field, labels.astype(np.int64), classes=classes)
