"""Turns kernels into machine code in this process, compiling each distinct one once."""

import ctypes
import functools
import hashlib
import os
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from sprat.compiler import cache, codegen
from sprat.compiler.ir import Function
from sprat.compiler.kernel import Call
from sprat.compiler.target import Target

MOST_LOADED = 2048
ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)  # ctypes releases the GIL


class Code(NamedTuple):
    address: int
    workspace_bytes: int
    owner: Any  # the code is unmapped when the last reference to this goes


_loaded: OrderedDict[tuple[str, Target], Code] = OrderedDict()
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit LLVM in the middle of a job
    for _held in llvm.ffi.lib._lock._lock, _lock:  # a fork takes them in the opposite order
        os.register_at_fork(before=_held.acquire, after_in_parent=_held.release, after_in_child=_held.release)


def load(calls: Sequence[Call], target: Target) -> list[Code]:
    """Machine code for each call: from memory, else from the disk cache, else from LLVM."""
    with _lock:
        missing = {call.signature: call for call in calls if (call.signature, target) not in _loaded}
        if missing:
            objects = _object_files(list(missing.values()), target)
            # Only llvmlite's memory manager keeps constants within the 2 GB that their code can reach.
            engine = llvm.create_mcjit_compiler(
                llvm.parse_assembly(""), codegen.new_machine(target), use_lmm=True
            )
            for _, _, content in objects:
                engine.add_object_file(llvm.ObjectFileRef.from_data(content))
            engine.finalize_object()
            for signature, (name, workspace_bytes, _) in zip(missing, objects, strict=True):
                _loaded[signature, target] = Code(engine.get_function_address(name), workspace_bytes, engine)
        for call in calls:
            _loaded.move_to_end((call.signature, target))
        codes = [_loaded[call.signature, target] for call in calls]
        while len(_loaded) > MOST_LOADED:
            _loaded.popitem(last=False)
        return codes


def assembly(function: Function) -> str:
    """The kernel as its target's assembly. The target need not be this CPU."""
    return str(codegen.shared_machine(function.target).emit_assembly(codegen.prepared(function)))


def _object_files(calls: Sequence[Call], target: Target) -> list[tuple[str, int, bytes]]:
    """For each call: its code's name, the workspace that it needs, and the code."""
    keys = [_key(call, target) for call in calls]
    names = {key: f"{call.kernel.__name__}_{key}" for key, call in zip(keys, calls, strict=True)}
    stored = {key: content for key in keys if (content := cache.read(key))}
    workspaces: dict[str, int] = {}

    def traced() -> Iterator[Function]:
        for key, call in zip(keys, calls, strict=True):
            if key not in stored:
                function = call.trace(target, names[key])
                workspaces[key] = function.workspace_bytes
                yield function

    for code, key in zip(codegen.object_code(traced()), workspaces, strict=True):
        stored[key] = workspaces[key].to_bytes(8) + code
        cache.write(key, stored[key])
    return [(names[key], int.from_bytes(stored[key][:8]), stored[key][8:]) for key in keys]


def _key(call: Call, target: Target) -> str:
    """It comes from what the IR depends on, so that a hit needs no tracing."""
    sources = _package_digest(), _file_digest(Path(call.kernel.__code__.co_filename))
    identity = repr((call.signature, target, llvm.llvm_version_info, sources))
    return hashlib.sha256(identity.encode()).hexdigest()[:32]


@functools.cache
def _file_digest(path: Path) -> bytes:
    # Code without a file, as in a notebook, is never found again.
    return hashlib.sha256(path.read_bytes()).digest() if path.is_file() else os.urandom(16)


@functools.cache
def _package_digest() -> bytes:
    """Kernels and their settings take code only from these two folders and their own file."""
    package = Path(__file__).parent.parent
    paths = sorted([*package.glob("compiler/**/*.py"), *package.glob("kernels/**/*.py")])
    return hashlib.sha256(b"".join(map(_file_digest, paths))).digest()
