"""Samples that are stored as arrays: IDX files, npy and npz."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from sprat.arrays import Array, Field, as_numbers
from sprat.data.dataset import MOST_CLASSES, TensorDataset
from sprat.data.downloads.idx import MOST_BYTES, read_idx, read_idx_pair
from sprat.data.tables.meaning.hints import part_of
from sprat.data.tables.meaning.labels import check_task, task_of
from sprat.data.tables.reading.cells import words
from sprat.data.tables.reading.spool import sweep
from sprat.files import reading

_IDX = re.compile(r"(.*)images(.idx)\d(-ubyte(?:\.gz)?)", re.I)
_ROLES = {
    "x": {"x", "data", "images", "image", "inputs", "features", "samples", "signals", "values", "arr0"},
    "y": {"y", "labels", "label", "targets", "target", "arr1"},
    "groups": {"groups", "group", "subjects", "subject"},
    "classes": {"classes", "classnames", "targetnames"},
}


def _part_of(name: str) -> str:
    return part_of(name) or ("test" if "t10k" in name.lower() else "train")


def role_of(name: str) -> str | None:
    """Of an array or a file: "x", "y", "groups" or "classes", as for X_train and test_labels."""
    core = "".join(word for word in words(name) if not part_of(word))
    return next((role for role, names in _ROLES.items() if core in names), None)


def numpy_files(folder: Path) -> list[Path]:
    """In it or in its folders: x.npy with y.npy, or train.npz with test.npz."""
    files = [file for depth in ("*.np[yz]", "*/*.np[yz]") for file in sorted(folder.glob(depth))]
    return [file for file in files if (role_of if file.suffix == ".npy" else part_of)(file.stem)]


def idx_files(path: Path) -> list[Path]:
    """The files of samples, named as MNIST's are, in a folder or as one file."""
    return files_named(path, _IDX)


def files_named(path: Path, pattern: re.Pattern[str]) -> list[Path]:
    """Those in a folder, or the one that the path names. A folder may have very many others."""
    folder, names = (path, os.listdir(path)) if path.is_dir() else (path.parent, [path.name])  # noqa: PTH208
    files = (folder / name for name in sorted(filter(pattern.fullmatch, names)) if not name.startswith("."))
    return [file for file in files if file.is_file()]


def read_idx_parts(path: Path) -> dict[str, TensorDataset]:
    parts, stems = {}, dict[str, str]()
    for file in idx_files(path):
        stem = _IDX.sub(r"\1", file.name)
        part = _part_of(stem)
        if stems.setdefault(part, stem) != stem:
            raise ValueError(f"{path} holds several sets, {stems[part]}* and {stem}*. Give each a folder.")
        if part not in parts:  # else it is the same file again, compressed
            name = _IDX.sub(r"\1labels\g<2>1\3", file.name).removesuffix(".gz")
            labels = [found for end in ("", ".gz") if (found := file.with_name(name + end)).is_file()]
            parts[part] = read_idx_pair(file, labels[0]) if labels else _unlabelled(read_idx(file))
    return parts


def _unlabelled(samples: Array) -> TensorDataset:
    return TensorDataset(Field(samples, 255.0 if samples.dtype == np.uint8 else 1.0))


def read_numpy_parts(path: Path, task: str | None) -> dict[str, TensorDataset]:
    """Arrays are known by names such as x, y, x_train, test_labels, groups and classes."""
    check_task(task)
    arrays, found = dict[str, Array](), dict[str, dict[str, Array]]()
    for file in numpy_files(path) if path.is_dir() else [path]:
        for name, array in _load(file).items():
            if path.is_dir():  # then the names of its files and folders count too
                part = part_of(file.stem) or part_of(file.parent.name) or ""
                name = f"{part} {file.stem if file.suffix == '.npy' else name}".strip()
            arrays[name] = array
    for name, array in arrays.items():
        if role := role_of(name):
            if role in (roles := found.setdefault(_part_of(name), {})):
                raise ValueError(f"{path} has several arrays that could be {role}, among them {name!r}.")
            roles[role] = array
    names = found.get("train", {}).pop("classes", None)
    found = {part: roles for part, roles in found.items() if roles}
    if not found or not all("x" in roles for roles in found.values()):
        raise ValueError(
            f"{path} has the arrays {list(arrays)}. Name them x and y, or x_train, y_train, x_test, y_test."
        )
    return labelled_parts(found, task, names, path)


def labelled_parts(
    found: dict[str, dict[str, Array]], task: str | None, names: Array | None, path: Path
) -> dict[str, TensorDataset]:
    """From each part's arrays by their roles."""
    labels, classes = {part: _flat(roles["y"], task) for part, roles in found.items() if "y" in roles}, None
    if labels:
        first = "train" if "train" in labels else next(iter(labels))
        x = found[first]["x"]
        is_usable = x.dtype.kind in "iuf" and x.shape[:1] == labels[first].shape[:1]
        own = task
        if not task and names is None:
            own = task_of(labels[first], inputs=x if is_usable else None)
        classes = classes_among(np.concatenate(list(labels.values())), own, names)
    parts = {}
    for part, roles in found.items():
        x = as_numbers(roles["x"], f"The samples of {path}")
        y = [encoded(labels[part], classes, names is not None)] if part in labels else []
        x = x[:, None] if x.ndim == 1 else x
        _check_finite(x, path, part if len(found) > 1 else None)
        parts[part] = TensorDataset(x, *y, classes=classes if y else None, groups=roles.get("groups"))
    return parts


def _check_finite(x: Array, path: Path, part: str | None) -> None:
    """Training would find it too, but could name only its place in the shuffled training part."""
    for rows in sweep(x) if x.dtype.kind == "f" else ():
        if not (finite := np.isfinite(x[rows])).all():
            first, *within = map(int, np.unravel_index(finite.argmin(), finite.shape))
            where = f"the {part} part of {path}" if part else path
            raise ValueError(
                f"Sample {rows.start + first} of {where} has NaN or an infinite value at {within}. "
                "Fill in or drop such values first."
            )


def _load(path: Path) -> dict[str, Array]:
    path.open("rb").close()  # for the system's own words on a missing file
    with reading(path):
        try:
            stored = np.load(path, mmap_mode="r")
            if isinstance(stored, np.ndarray):
                return {"x": stored}
            with stored:
                if sum(member.file_size for member in stored.zip.infolist()) > MOST_BYTES:
                    raise ValueError(f"it unpacks to more than {MOST_BYTES >> 30} GiB")
                return {name: array for name, array in stored.items() if isinstance(array, np.ndarray)}
        except MemoryError:
            raise
        except Exception as error:  # NumPy's and zipfile's parsers raise a dozen types
            cause = "it is damaged or holds Python objects" if "pickle" in str(error) else error
            raise ValueError(f"{path} cannot be read as arrays of samples: {cause!s:.300}.") from None


def _flat(y: Array, task: str | None) -> Array:
    """One label a sample, if it came as a column or one-hot."""
    y = np.atleast_1d(y.astype(str) if y.dtype.kind == "S" else y)
    if y.ndim == 2 and y.shape[1] == 1:
        return y[:, 0]
    is_one_hot = y.ndim == 2 and task != "values" and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all()
    return np.asarray(y.argmax(1)) if is_one_hot else y


def classes_among(y: Array, task: str | None, names: Array | None = None) -> list[Any] | None:
    """None where the labels are values."""
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise ValueError("The labels hold NaN or an infinite value. Drop those samples first.")
    if task_of(y, task or (None if names is None else "classes")) == "values":
        return None
    if y.ndim > 1:
        raise ValueError(f"Classes need one label a sample, not an array of shape {y.shape}.")
    if names is not None:
        return list((names.astype(str) if names.dtype.kind == "S" else names).tolist())
    distinct = np.unique(y)
    if len(distinct) > MOST_CLASSES:
        raise ValueError(f"The labels have {len(distinct):,} different values, too many for classes.")
    is_whole = y.dtype.kind != "U" and not (distinct.astype(np.float64) % 1).any()
    return list((distinct.astype(np.int64) if is_whole else distinct).tolist())


def encoded(y: Array, classes: list[Any] | None, are_named: bool) -> Array:
    if classes is None:
        return as_numbers(y, "The targets").astype(np.float32)
    if are_named and y.dtype.kind != "U":
        return y.astype(np.int64)
    distinct, codes = np.unique(y, return_inverse=True)
    places = {name: place for place, name in enumerate(classes)}
    return np.array([places.get(name, -1) for name in distinct.tolist()], np.int64)[codes]
