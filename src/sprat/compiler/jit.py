"""Turns kernels into machine code in this process, compiling each distinct one once."""

import ctypes
import functools
import hashlib
import os
import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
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
    identities = [call.identity(target) for call in calls]
    with _lock:
        missing = {
            identity: call
            for identity, call in zip(identities, calls, strict=True)
            if (identity, target) not in _loaded
        }
        if missing:
            objects = _object_files(missing, target)
            # Only llvmlite's memory manager keeps constants within the 2 GB that their code can reach.
            engine = llvm.create_mcjit_compiler(
                llvm.parse_assembly(""), codegen.new_machine(target), use_lmm=True
            )
            for _, _, content in objects:
                engine.add_object_file(llvm.ObjectFileRef.from_data(content))
            engine.finalize_object()
            for identity, (name, workspace_bytes, _) in zip(missing, objects, strict=True):
                _loaded[identity, target] = Code(engine.get_function_address(name), workspace_bytes, engine)
        for identity in identities:
            _loaded.move_to_end((identity, target))
        codes = [_loaded[identity, target] for identity in identities]
        while len(_loaded) > MOST_LOADED:
            _loaded.popitem(last=False)
        return codes


def assembly(function: Function) -> str:
    """The kernel as its target's assembly. The target need not be this CPU."""
    return str(codegen.shared_machine(function.target).emit_assembly(codegen.prepared(function)))


def _object_files(missing: Mapping[str, Call], target: Target) -> list[tuple[str, int, bytes]]:
    """For each call: its code's name, the workspace that it needs, and the code."""
    calls = {_key(identity, call, target): call for identity, call in missing.items()}
    names = {key: f"kernel_{key}" for key in calls}
    stored = {key: content for key in calls if (content := cache.read(key))}
    workspaces: dict[str, int] = {}

    def traced() -> Iterator[Function]:
        for key, call in calls.items():
            if key not in stored:
                function = call.trace(target, names[key])
                workspaces[key] = function.workspace_bytes
                yield function

    for code, key in zip(codegen.object_code(traced()), workspaces, strict=True):
        stored[key] = workspaces[key].to_bytes(8) + code
        cache.write(key, stored[key])
    return [(names[key], int.from_bytes(stored[key][:8]), stored[key][8:]) for key in calls]


def _key(identity: str, call: Call, target: Target) -> str:
    """It comes from what the IR depends on, so that a hit on one of Sprat's kernels needs no tracing.

    Those take code only from the compiler, from `kernels/` and from their own part of the package.
    """
    parts = {"compiler"}
    if identity == call.signature:
        parts |= {"kernels", call.kernel.__module__.split(".")[1]}
    sources = [_source_digest(part) for part in sorted(parts)]
    return hashlib.sha256(repr((identity, target, llvm.llvm_version_info, sources)).encode()).hexdigest()[:32]


@functools.cache
def _source_digest(part: str) -> bytes:
    """Of a folder or a module of the package. Code that lacks its source is never found again."""
    home = Path(__file__).parent.parent
    paths = sorted([*home.glob(f"{part}/**/*.py"), *home.glob(f"{part}.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths) or os.urandom(16)).digest()
