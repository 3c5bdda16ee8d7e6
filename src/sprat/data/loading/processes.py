"""Loading in other processes, for data sets that hold the interpreter's lock."""

import multiprocessing
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import cycle
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np

_BUFFER_BYTES = 4 << 20  # of a socket, where the system allows it
_SECONDS_BETWEEN_CHECKS = 0.2

Work = Callable[[int], Any]


def in_processes(work: Work, jobs: range, count: int) -> Iterator[Any]:
    """`map(work, jobs)`. The processes end when the iterator ends or is dropped.

    They take the jobs in turn, so they need no orders, and a full socket keeps them from running far ahead.
    """
    with ExitStack() as stack:
        workers = [_Worker(work, jobs[first::count], stack) for first in range(min(count, len(jobs)))]
        for worker in workers:
            worker.begin()
        for _, worker in zip(jobs, cycle(workers)):
            yield worker.result()


class _Parcel:
    """A fork inherits the work. Any other process gets it through its socket, once it has started.

    multiprocessing would wait for ever to hand a large argument to a process that died while it started.
    """

    def __init__(self, work: Work | None = None) -> None:
        self.work, self.pickled = work, b""

    def __reduce__(self) -> tuple[Any, ...]:
        self.pickled = bytes(ForkingPickler.dumps(self.work))  # locks pickle only while a process starts
        return _Parcel, ()


class _Channel:
    """Messages over a socket. A copy of the far end may outlive its process, so that is watched too."""

    def __init__(self, end: socket.socket, is_alive: Callable[[], bool] | None = None) -> None:
        self._end, self._is_alive = end, is_alive
        end.settimeout(_SECONDS_BETWEEN_CHECKS if is_alive else None)  # whatever the default timeout is

    def send(self, value: Any) -> None:
        """Arrays go beside the pickle, which saves copying them into it and out again."""
        buffers: list[pickle.PickleBuffer] = []
        message = pickle.dumps(value, 5, buffer_callback=buffers.append)
        views = [buffer.raw() for buffer in buffers]
        head = pickle.dumps((message, [len(view) for view in views]))
        for view in memoryview(len(head).to_bytes(8) + head), *views:
            self._move(self._end.send, view)

    def receive(self) -> Any:
        message, sizes = pickle.loads(self._read(int.from_bytes(self._read(8).data)))
        return pickle.loads(message, buffers=[self._read(size) for size in sizes])

    def _read(self, size: int) -> Any:
        buffer = np.empty(size, np.uint8)
        self._move(self._end.recv_into, buffer.data)
        return buffer

    def _move(self, transfer: Callable[[memoryview], int], view: memoryview) -> None:
        is_alive = True
        while view:
            try:
                count = transfer(view)
            except TimeoutError:
                if is_alive and self._is_alive:  # one more try after its end finds what it has sent last
                    is_alive = self._is_alive()
                    continue
                count = 0
            if not count:
                raise ConnectionResetError
            view = view[count:]


class _Worker:
    def __init__(self, work: Work, jobs: range, stack: ExitStack) -> None:
        near, far = socket.socketpair()
        stack.enter_context(near)
        self._parcel = _Parcel(work)
        with far:
            self._process = multiprocessing.Process(
                target=_serve, args=(self._parcel, jobs, far), name="sprat-loader", daemon=True
            )
            self._process.start()
        stack.callback(self._process.join)
        stack.callback(self._process.kill)
        self._channel = _Channel(near, self._process.is_alive)

    def begin(self) -> None:
        if not self._parcel.pickled:
            return
        try:
            self._channel.receive()
            self._channel.send(pickle.PickleBuffer(self._parcel.pickled))
        except ConnectionError:
            raise ChildProcessError(
                f"A process of the loader has died as it started, with the exit code {self._exit_code()}. "
                "It runs your script again, so that must be a file, with its work under "
                '`if __name__ == "__main__":`. Or leave processes= out to load in this process.'
            ) from None
        self._parcel.pickled = b""

    def result(self) -> Any:
        try:
            result, error = self._channel.receive()
        except ConnectionError:
            code = self._exit_code()
            cause = "Memory may have run out" if code == -9 else "The data set has crashed or ended it"
            raise ChildProcessError(
                f"A process of the loader has died with the exit code {code}. {cause}. "
                "Leave processes= out to load in this process."
            ) from None
        if error is not None:
            raise error
        return result

    def _exit_code(self) -> int | None:
        self._process.join(1)
        return self._process.exitcode


def _serve(parcel: _Parcel, jobs: range, far: socket.socket) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the loop to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a handler of the parent's could keep this from ending
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(OSError):
        far.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
    channel = _Channel(far)
    try:
        if (work := parcel.work) is None:
            channel.send("started")
            work = pickle.loads(channel.receive())
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # its threads do not survive a fork, and it would wait for them
        for job in jobs:
            channel.send((work(job), None))
    except Exception as error:
        with suppress(ConnectionError):
            channel.send((None, _portable(error)))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _portable(error: Exception) -> Exception:
    """With its traceback as a note, and of another type only if its own cannot be unpickled."""
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note("In a process of the loader:\n" + "".join(traceback.format_exception(error)))
    return copy
