"""LLVM's part: from traced kernels to object code, on all cores."""

import collections
import ctypes
import functools
import threading
from collections.abc import Iterable
from queue import SimpleQueue
from typing import Any

from llvmlite import binding as llvm
from llvmlite.binding import ffi

from sprat.compiler.cpus import usable_cpus
from sprat.compiler.ir import Function
from sprat.compiler.print_llvm import print_llvm
from sprat.compiler.target import Target

_MOST_THREADS = 4  # more would wait for Python to trace
_spare_machines: dict[Target, list[Any]] = collections.defaultdict(list)


def object_code(functions: Iterable[Function]) -> list[bytes]:
    """Threads generate the code of earlier kernels while the later ones are traced.

    These are plain threads, since executors refuse work once the main thread has ended.
    """
    jobs: SimpleQueue[tuple[int, Any, Target] | None] = SimpleQueue()
    codes: dict[int, bytes] = {}
    threads: list[threading.Thread] = []
    count = 0

    def work() -> None:
        for number, module, target in iter(jobs.get, None):
            codes[number] = _emit(module, target)

    try:
        for count, function in enumerate(functions, 1):
            jobs.put((count, prepared(function), function.target))
            if len(threads) + 1 < min(count, usable_cpus(), _MOST_THREADS):
                threads.append(threading.Thread(target=work))
                threads[-1].start()
    finally:
        for _ in range(len(threads) + 1):
            jobs.put(None)
    work()
    for thread in threads:
        thread.join()
    return [codes[number] for number in range(1, count + 1)]


def new_machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # The JIT links only ELF on Windows, which llvmlite picks only for this model. Its far calls also reach
    # __chkstk, which guards large stack frames there.
    reloc, model = ("static", "jitdefault") if "windows" in target.triple else ("pic", "small")
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc=reloc, codemodel=model, jit=True
    )


shared_machine = functools.cache(new_machine)


def prepared(function: Function) -> Any:
    machine = shared_machine(function.target)
    module = llvm.parse_assembly(print_llvm(function), llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    # Kernels arrive tiled and vectorised. All that is left is to put their variables in registers.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    # llvmlite never frees 1.5 kB of a builder, but one that is used again calls into the earlier run's stack.
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


def _emit(module: Any, target: Target) -> bytes:
    """`emit_object` without llvmlite's one lock. LLVM needs none where contexts and machines are apart."""
    try:
        machine = _spare_machines[target].pop()
    except IndexError:
        machine = new_machine(target)
    error = ctypes.c_char_p()
    buffer = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, True, ctypes.byref(error))
    _spare_machines[target].append(machine)
    if not buffer:
        raise RuntimeError(f"LLVM cannot compile for {target.name}: {error.value!r}")
    content = ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return content
