"""Turns kernels into machine code in this process, compiling each distinct one once."""

import ctypes
import functools
import hashlib
import os
import threading
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from sprat.compiler import cache
from sprat.compiler.ir import Function
from sprat.compiler.kernel import Call
from sprat.compiler.print_llvm import print_llvm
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
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def load(calls: Sequence[Call], target: Target) -> list[Code]:
    """Machine code for each call: from memory, else from the disk cache, else from LLVM."""
    with _lock:
        missing = {call.signature: call for call in calls if (call.signature, target) not in _loaded}
        if missing:
            objects = [_object_code(call, target) for call in missing.values()]
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(target))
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
    return str(_machine(function.target).emit_assembly(_module(function)))


def _object_code(call: Call, target: Target) -> tuple[str, int, bytes]:
    # The key comes from what the IR depends on, so that a hit needs no tracing.
    sources = _package_digest(), _file_digest(Path(call.kernel.__code__.co_filename))
    identity = repr((call.signature, target, llvm.llvm_version_info, sources))
    key = hashlib.sha256(identity.encode()).hexdigest()[:32]
    name = f"{call.kernel.__name__}_{key}"
    stored = cache.read(key)
    if stored is None:
        function = call.trace(target, name)
        stored = function.workspace_bytes.to_bytes(8) + _machine(target).emit_object(_module(function))
        cache.write(key, stored)
    return name, int.from_bytes(stored[:8]), stored[8:]


@functools.cache
def _file_digest(path: Path) -> bytes:
    # Code without a file, as in a notebook, is never found again.
    return hashlib.sha256(path.read_bytes()).digest() if path.is_file() else os.urandom(16)


@functools.cache
def _package_digest() -> bytes:
    """Kernels and their settings take code only from these two folders and their own file."""
    package = Path(__file__).parent.parent
    paths = sorted([*package.glob("compiler/*.py"), *package.glob("kernels/*.py")])
    return hashlib.sha256(b"".join(map(_file_digest, paths))).digest()


def _module(function: Function) -> Any:
    machine = _machine(function.target)
    module = llvm.parse_assembly(print_llvm(function), llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    # Kernels arrive tiled and vectorised. All that is left is to put their variables in registers.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    # llvmlite never frees 1.5 kB of a builder, but one that is used again calls into the earlier run's stack.
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


def _new_machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel="small", jit=True
    )


_machine = functools.cache(_new_machine)
