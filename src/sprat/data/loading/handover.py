"""Handing batches to PyTorch or JAX: in the same memory on the CPU, and ahead of time on a device."""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data.loading.epoch import Epoch
from sprat.data.loading.nested import mapped
from sprat.data.loading.prefetch import prefetched
from sprat.extras import require

Batches = Callable[[Epoch], Iterator[Any]]


def checked_device(to: str, device: Any) -> Any:
    """The device in the framework's own terms. None leaves batches where the framework puts them."""
    if to not in ("numpy", "torch", "jax"):
        raise ValueError(f'to must be "numpy", "torch" or "jax", not {to!r}.')
    if to == "numpy":
        if device is not None:
            raise ValueError('NumPy arrays have no device. Give to="torch" or to="jax" too.')
        return None
    framework = require(to, to)
    if device is None:
        return None
    try:
        if to == "torch":  # an empty tensor proves that the device is there, and settles its index
            found = framework.empty(0, device=device).device
            return None if found.type == "cpu" else found
        platform, _, index = str(device).partition(":")
        return framework.devices(platform)[int(index or 0)] if isinstance(device, str) else device
    except (RuntimeError, AssertionError, ImportError, IndexError) as error:
        raise ValueError(f"{to} cannot use the device {device!r}: {error}") from None


def handed_over(batches: Batches, epoch: Epoch, to: str, device: Any) -> Iterator[Any]:
    framework = require(to, to)

    def tensor(array: Any) -> Any:
        if to == "jax":
            return framework.device_put(_shareable(array), device, may_alias=True)
        return framework.from_numpy(_shareable(array)) if isinstance(array, np.ndarray) else array

    if device is None:
        return (mapped(tensor, batch) for batch in batches(epoch))
    ahead = batches(copy.copy(epoch))  # a batch that is only on its way does not count as consumed
    if to == "torch" and device.type == "cuda":
        return _counted(_through_pinned_memory(framework, tensor, ahead, device), epoch)
    send = tensor if to == "jax" else lambda array: tensor(array).to(device)
    return _counted(prefetched(lambda batch: mapped(send, batch), ahead, 1), epoch)


def _through_pinned_memory(
    torch: Any, tensor: Callable[[Any], Any], batches: Iterator[Any], device: Any
) -> Iterator[Any]:
    """A thread pins the next batches and copies them on a stream of their own.

    PyTorch does not reuse pinned memory until the copies out of it are done, so none needs keeping.
    """
    stream = _copying_stream(torch, device)

    def copied(array: Any) -> Any:
        values = tensor(array)
        return (values.pin_memory() if values.is_cpu else values).to(device, non_blocking=True)

    def send(batch: Any) -> tuple[Any, Any]:
        with torch.cuda.device(device), torch.cuda.stream(stream):
            return mapped(copied, batch), stream.record_event()

    for batch, arrival in prefetched(send, batches, 1):
        current = torch.cuda.current_stream(device)
        current.wait_event(arrival)
        # The allocator must not reuse a batch's memory while the caller's stream still reads it.
        mapped(lambda values, user=current: values.record_stream(user), batch)  # type: ignore[misc]
        yield batch


@functools.cache
def _copying_stream(torch: Any, device: Any) -> Any:
    """Freed memory serves only the stream that had it, so a new one for each epoch would hoard it."""
    return torch.cuda.Stream(device)


def _counted(batches: Iterator[Any], epoch: Epoch) -> Iterator[Any]:
    for batch in batches:
        epoch.consumed += 1
        yield batch


def _shareable(batch: Any) -> Array:
    """A user's transform may return a mirrored or read-only view, which a tensor cannot be."""
    array = np.asarray(batch)
    if array.flags.carray and array.dtype.isnative and min(array.strides, default=0) >= 0:
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")
