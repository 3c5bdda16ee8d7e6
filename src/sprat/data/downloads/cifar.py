"""CIFAR-10 and CIFAR-100, in the binary and in the pickled version."""

import io
import lzma
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array, Field
from sprat.data.dataset import TensorDataset
from sprat.data.pickles import text, unpickled
from sprat.files import PathLike, as_path, reading

MOST_BYTES = 2 << 30  # ten times the real sets
MOST_MEMBERS = 10_000
_PIXELS = 3 * 32 * 32
_DAMAGE = tarfile.TarError, EOFError, OSError, ValueError, RecursionError, zlib.error, lzma.LZMAError


class Layout(NamedTuple):
    folder: str
    n_classes: int
    train: tuple[str, ...]
    test: str
    names: str

    @property
    def files(self) -> tuple[str, ...]:
        return *self.train, self.test, self.names

    @property
    def is_binary(self) -> bool:
        return self.test.endswith(".bin")


_BATCHES = tuple([f"data_batch_{number}" for number in range(1, 6)])
LAYOUTS = (
    Layout(
        "cifar-10-batches-bin",
        10,
        tuple([f"{b}.bin" for b in _BATCHES]),
        "test_batch.bin",
        "batches.meta.txt",
    ),
    Layout("cifar-10-batches-py", 10, _BATCHES, "test_batch", "batches.meta"),
    Layout("cifar-100-binary", 100, ("train.bin",), "test.bin", "fine_label_names.txt"),
    Layout("cifar-100-python", 100, ("train",), "test", "meta"),
)


def read_cifar(path: PathLike) -> tuple[TensorDataset, TensorDataset]:
    """`(train, test)` from an archive, its unpacked folder, or the folder above that.

    Samples are float32 in [0, 1] of shape `(32, 32, 3)`, with CIFAR-100's fine labels.
    """
    with reading(path := as_path(path)):
        return _parts(path, _read_folder(path) if path.is_dir() else _unpack(path))


def _parts(path: Path, files: dict[str, bytes]) -> tuple[TensorDataset, TensorDataset]:
    layout = next((layout for layout in LAYOUTS if files.keys() & {*layout.train, layout.test}), None)
    if layout is None:
        raise ValueError(f"{path} holds no CIFAR files, such as data_batch_1.bin or train.bin.")
    if missing := [name for name in (*layout.train, layout.test) if name not in files]:
        raise FileNotFoundError(f"{path} is incomplete: it lacks {', '.join(missing)}. Download it again.")
    try:
        classes = _class_names(layout, files.get(layout.names))
        train, test = (_dataset(layout, names, files, classes) for names in (layout.train, (layout.test,)))
        return train, test
    except ValueError as error:
        raise ValueError(f"{path} is not intact CIFAR-{layout.n_classes}: {error}") from None


def unpacked_cifars(parent: Path) -> dict[Layout, Path]:
    """The versions whose files lie in a folder, or in their usual folder inside it."""
    return {
        layout: folder
        for layout in LAYOUTS
        for folder in (parent / layout.folder, parent)
        if any((folder / name).is_file() for name in (*layout.train, layout.test))
    }


def _read_folder(path: Path) -> dict[str, bytes]:
    found = unpacked_cifars(path)
    if len({layout.n_classes for layout in found}) > 1:
        raise ValueError(f"{path} holds both CIFAR-10 and CIFAR-100. Name the folder of one of them.")
    paths = [folder / name for layout, folder in list(found.items())[:1] for name in layout.files]
    paths = [file for file in paths if file.is_file()]
    _check_size(path, sum(file.stat().st_size for file in paths))
    return {file.name: file.read_bytes() for file in paths}


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(f"{path} holds more than {MOST_BYTES >> 30} GiB when unpacked, so it is not CIFAR.")


class _Member(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """tarfile's hook for subclasses. It would read a long name or a sparse file's map of any size."""
        if self.size < 0 or self.type == tarfile.GNUTYPE_SPARSE or (self.size > 1 << 14 and not self.isreg()):
            raise tarfile.TarError("a member has an impossible header")
        return super()._proc_member(archive)  # type: ignore[misc]


def _unpack(path: Path) -> dict[str, bytes]:
    """Members are read into memory, and never written anywhere."""
    wanted, size = {name for layout in LAYOUTS for name in layout.files}, 0
    files: dict[str, bytes] = {}
    with path.open("rb") as file:
        try:
            with tarfile.open(fileobj=file, tarinfo=_Member) as archive:
                for number, member in enumerate(archive):
                    if member.size < 0 or member.issparse() or number >= MOST_MEMBERS:
                        raise tarfile.TarError(f"it has odd members, or more than {MOST_MEMBERS:,}")
                    if (size := size + member.size) > MOST_BYTES:
                        break
                    name = PurePosixPath(member.name).name
                    if name in wanted and member.isfile() and (content := archive.extractfile(member)):
                        shutil.copyfileobj(content, copy := io.BytesIO(), 1 << 20)  # the size may be a lie
                        files[name] = copy.getvalue()
                archive.fileobj.read(1 << 20)  # the checksum follows the last member
        except _DAMAGE as error:
            reason = str(error).partition("\n")[0].rstrip(":")
            raise ValueError(
                f"{path} is damaged, cut off or not a tar archive ({reason}). Download it again."
            ) from None
    _check_size(path, size)
    return files


def _dataset(
    layout: Layout, names: tuple[str, ...], files: dict[str, bytes], classes: list[Any]
) -> TensorDataset:
    parts = [_batch(layout, name, files.pop(name)) for name in names]
    images = np.empty((sum(len(planes) for planes, _ in parts), 32, 32, 3), np.uint8)
    for channel in range(3):  # a plane at a time is several times as fast as one transposing copy
        np.concatenate([planes[:, channel] for planes, _ in parts], out=images[..., channel])
    labels = np.concatenate([labels for _, labels in parts]).astype(np.int64)
    return TensorDataset(Field(images, 255.0), labels, classes=classes)


def _batch(layout: Layout, name: str, content: bytes) -> tuple[Array, Array]:
    if layout.is_binary:
        record = _PIXELS + (1 if layout.n_classes == 10 else 2)
        if not content or len(content) % record:
            raise ValueError(
                f"{name} has {len(content):,} bytes, not a whole number of {record:,}-byte records."
            )
        records = np.frombuffer(content, np.uint8).reshape(-1, record)
        pixels, labels = records[:, -_PIXELS:], records[:, -_PIXELS - 1]
    else:
        batch = _unpickled(name, content)
        pixels, labels = _flat(batch.get("data")), _flat(batch.get("labels", batch.get("fine_labels")))
        has_labels = labels.ndim == 1 and labels.dtype.kind in "iu"
        if not has_labels or pixels.dtype != np.uint8 or pixels.shape != (len(labels), _PIXELS):
            raise ValueError(f"{name} does not hold rows of {_PIXELS:,} bytes with a label each.")
    return pixels.reshape(-1, 3, 32, 32), labels


def _flat(value: Any) -> Array:
    """NumPy would follow lists inside lists, of which a few bytes can make any number."""
    is_flat = isinstance(value, list) and set(map(type, value)) == {int}
    return np.asarray(value if is_flat or isinstance(value, np.ndarray) else None)


def _class_names(layout: Layout, content: bytes | None) -> list[Any]:
    if content is None:
        return list(range(layout.n_classes))
    if layout.is_binary:
        names: Any = content.decode("utf-8-sig").split()
    else:
        meta = _unpickled(layout.names, content)
        names = meta.get("label_names", meta.get("fine_label_names"))
    if not isinstance(names, list) or len(names) != layout.n_classes:
        raise ValueError(f"{layout.names} does not list {layout.n_classes} classes.")
    return list(map(text, names))


def _unpickled(name: str, content: bytes) -> dict[str, Any]:
    try:
        return unpickled(content)
    except ValueError as error:
        raise ValueError(f"{name} cannot be read: {str(error)[:200]}.") from None
