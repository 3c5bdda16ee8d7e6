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
from typing import Any

import numpy as np

_BUFFER_BYTES = 4 << 20  # of a socket, where the system allows it


def in_processes(work: Callable[[int], Any], jobs: range, count: int) -> Iterator[Any]:
    """`map(work, jobs)`. The processes end when the iterator ends or is dropped.

    They take the jobs in turn, so they need no orders, and a full socket keeps them from running far ahead.
    """
    with ExitStack() as stack:
        workers = []
        for first in range(min(count, len(jobs))):
            near, far = socket.socketpair()
            stack.enter_context(near).settimeout(None)
            with far:  # once only the worker has it, its death ends the stream
                process = multiprocessing.Process(
                    target=_serve, args=(work, jobs[first::count], far), name="sprat-loader", daemon=True
                )
                process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
            workers.append((process, stack.enter_context(near.makefile("rb"))))
        for _, (process, stream) in zip(jobs, cycle(workers)):
            try:
                message, buffers = _receive(stream)
            except (EOFError, ConnectionError, pickle.UnpicklingError):
                process.join(1)
                raise ChildProcessError(
                    f"A process of the loader has died with the exit code {process.exitcode}. Memory may "
                    "have run out. Leave processes= out to load in this process."
                ) from None
            result, error = pickle.loads(message, buffers=buffers)
            if error is not None:
                raise error
            yield result


def _send(far: socket.socket, result: Any, error: Exception | None) -> None:
    """Arrays go beside the pickle, which saves copying them into it and out again."""
    buffers: list[pickle.PickleBuffer] = []
    message = pickle.dumps((result, error), 5, buffer_callback=buffers.append)
    views = [buffer.raw() for buffer in buffers]
    far.sendall(pickle.dumps((message, [len(view) for view in views])))
    for view in views:
        far.sendall(view)


def _receive(stream: Any) -> tuple[bytes, list[Any]]:
    message, sizes = pickle.load(stream)
    buffers = [np.empty(size, np.uint8) for size in sizes]
    if [stream.readinto(buffer) for buffer in buffers] != sizes:
        raise EOFError
    return message, buffers


def _serve(work: Callable[[int], Any], jobs: range, far: socket.socket) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the loop to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a handler of the parent's could keep this from ending
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # its threads do not survive a fork, and it would wait for them
    far.settimeout(None)  # whatever socket.setdefaulttimeout says, a step may take any time
    with suppress(OSError):
        far.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
    try:
        for job in jobs:
            _send(far, work(job), None)
    except Exception as error:
        _send(far, None, _portable(error))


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
