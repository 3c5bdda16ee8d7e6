"""Loading in other processes, for data sets that hold the interpreter's lock."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import cycle
from typing import Any


def in_processes(work: Callable[[int], Any], jobs: range, count: int) -> Iterator[Any]:
    """`map(work, jobs)`. The processes end when the iterator ends or is dropped.

    They take the jobs in turn, so they need no orders, and a full pipe keeps them from running far ahead.
    """
    with ExitStack() as stack:
        workers = []
        for first in range(min(count, len(jobs))):
            near, far = multiprocessing.Pipe()  # a two-way pipe is a socket, whose buffer is larger
            stack.enter_context(near)
            with far:  # once only the worker has it, its death ends the pipe
                process = multiprocessing.Process(
                    target=_serve, args=(work, jobs[first::count], far), name="sprat-loader", daemon=True
                )
                process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
            workers.append((process, near))
        for _, (process, pipe) in zip(jobs, cycle(workers)):
            try:
                message = pipe.recv_bytes()
            except (EOFError, OSError):
                process.join(1)
                raise ChildProcessError(
                    f"A process of the loader has died with the exit code {process.exitcode}. Memory may "
                    "have run out. Leave processes= out to load in this process."
                ) from None
            result, error = pickle.loads(message)
            if error is not None:
                raise error
            yield result


def _serve(work: Callable[[int], Any], jobs: range, pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the loop to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a handler of the parent's could keep this from ending
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # its threads do not survive a fork, and it would wait for them
    try:
        for job in jobs:
            # Not `send`, by which a PyTorch tensor would need this process to stay alive.
            pipe.send_bytes(pickle.dumps((work(job), None), pickle.HIGHEST_PROTOCOL))
    except Exception as error:
        pipe.send_bytes(pickle.dumps((None, _portable(error))))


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
