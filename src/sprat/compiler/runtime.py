"""The native loop that runs a table of kernel calls, alone or on a team of threads.

A table is int64 words: a header, then for each phase and shard the place of its calls. A call is
its code's address, its own length in words, and its arguments. A zero ends a list of calls.
The word after it is 0, or the address of a number: the list then runs again until that number is 0.

Threads do not wait at a barrier. Each claims its own shard, then any that nobody has claimed, and
whoever finishes a phase opens the next. A thread that is late or asleep therefore holds nobody up,
and the bits do not depend on who ran what.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from sprat.compiler.flow import loop, repeat, when
from sprat.compiler.index import Position
from sprat.compiler.ir import I64, DType, Pointer, Value, Var, constant, current, emit, native, where
from sprat.compiler.tensor import ANY, Tensor

HALTED, CURRENT_STEP, PHASES, SHARDS, ENTRIES = range(5)  # a table's header

MOST_THREADS = 64
LINE = 16  # words that keep a team's busy fields out of each other's cache lines
TABLE, STOP, PHASE, STEP, UNFINISHED = range(5)
RUNNING, TEAM_SHARDS, YIELD = range(LINE, LINE + 3)
CLAIMS = 2 * LINE
TEAM_WORDS = CLAIMS + MOST_THREADS * LINE

_SPINS_TO_STEAL = 32
_SPINS_TO_YIELD = 256
_SPINS_TO_SLEEP = 1500  # about half a millisecond, which bridges the Python between two runs


def run_alone(table: Tensor, stop: Value) -> None:
    """Run from the table's current step up to `stop`."""
    with _flushing_denormals(), repeat(lambda: (table[CURRENT_STEP] < stop) & table[HALTED].equals(0)):
        for phase in loop(table[PHASES]):
            with when(table[HALTED].equals(0)):
                for shard in loop(table[SHARDS]):
                    _run_shard(table, phase.astype(), shard.astype(), table[CURRENT_STEP])
        table[CURRENT_STEP] += table[HALTED].equals(0).astype(I64)


def run_each(runs: Tensor, count: Value) -> None:
    """`runs` has the address of each table, and then its stop."""
    for number in loop(count):
        run_alone(follow(runs.at(2 * number)), runs[2 * number + 1])


def lead(team: Tensor, table: Tensor, stop: Value) -> None:
    """As `run_alone`, with the help of any thread that is in `assist`."""
    native("store ptr {1}, ptr {0}", team.at(TABLE).address(), table.address())
    team[STOP], team[PHASE], team[STEP] = stop, 0, table[CURRENT_STEP]
    _publish(team, TEAM_SHARDS, table[SHARDS])
    _publish(team, RUNNING, constant(1, I64))
    _open_phase(team, table)
    spins = Var(constant(0, I64))
    with _flushing_denormals(), repeat(lambda: _observe(team, RUNNING).differs(0)):
        _work_or_wait(team, constant(0, I64), spins)
    table[CURRENT_STEP] = team[STEP]


def assist(team: Tensor, home: Value) -> None:
    """Work on the team's runs until there has been nothing to do for a while."""
    spins = Var(constant(0, I64))

    def needed() -> Value:
        return _observe(team, RUNNING).differs(0) & (home < _observe(team, TEAM_SHARDS))

    with _flushing_denormals(), repeat(lambda: needed() | (spins.value < _SPINS_TO_SLEEP)):
        _work_or_wait(team, home, spins)


def _work_or_wait(team: Tensor, home: Value, spins: Var) -> None:
    shard = Var(constant(-1, I64))
    shards = _observe(team, TEAM_SHARDS)
    spins.value += 1
    # Stealing at once would take shards from threads that are about to claim them, with their caches.
    stealing = (spins.value % _SPINS_TO_STEAL).equals(0) & (home < shards)
    for turn in loop(where(stealing, shards, 1)):
        candidate = home + turn.astype()
        candidate = where(stealing & (candidate >= shards), candidate - shards, candidate)
        claim = CLAIMS + candidate * LINE
        with when((shard.value < 0) & _observe(team, claim).differs(0)):
            won = native("{out} = atomicrmw xchg ptr {0}, i64 0 acquire", team.at(claim).address())
            shard.value = where(won.differs(0), candidate, -1)
    with when(shard.value >= 0):
        # The claim proves that a run is under way, so its table is alive.
        table = follow(team.at(TABLE))
        _run_shard(table, team[PHASE], shard.value, team[STEP])
        others = native("{out} = atomicrmw sub ptr {0}, i64 1 acq_rel", team.at(UNFINISHED).address()) - 1
        with when(others.equals(0)):
            _finish_phase(team, table)
        spins.value = 0
    with when(spins.value > _SPINS_TO_YIELD):
        native("{out} = load ptr, ptr {0}\ncall void {out}()", team.at(YIELD).address())
    if _architecture() == "x86_64":
        with when(spins.value > 0):
            native("call void @llvm.x86.sse2.pause()")


def _finish_phase(team: Tensor, table: Tensor) -> None:
    going = table[HALTED].equals(0)
    last = (team[PHASE] + 1).equals(table[PHASES])
    team[PHASE] = where(last, 0, team[PHASE] + 1)
    team[STEP] += (last & going).astype(I64)
    going &= team[STEP] < team[STOP]
    with when(going):
        _open_phase(team, table)
    with when(going.equals(0)):
        _publish(team, RUNNING, constant(0, I64))


def _open_phase(team: Tensor, table: Tensor) -> None:
    shards = table[SHARDS]
    team[UNFINISHED] = shards
    for shard in loop(shards):
        _publish(team, CLAIMS + shard * LINE, constant(1, I64))


def _run_shard(table: Tensor, phase: Value, shard: Value, step: Value) -> None:
    first = table[ENTRIES + phase * table[SHARDS] + shard]
    place = Var(first)
    with repeat(lambda: table[place.value].differs(0)):
        code, arguments = table.at(place.value).address(), table.at(place.value + 2).address()
        native("{out} = load ptr, ptr {0}\ncall void {out}(ptr {1}, i64 {2})", code, arguments, step)
        place.value += table[place.value + 1]
        with when(table[place.value].equals(0) & table[place.value + 1].differs(0)):
            place.value = where(follow(table.at(place.value + 1))[0].differs(0), first, place.value)


def _observe(team: Tensor, word: Position) -> Value:
    return native("{out} = load atomic i64, ptr {0} acquire, align 8", team.at(word).address())


def _publish(team: Tensor, word: Position, value: Value) -> None:
    native("store atomic i64 {1}, ptr {0} release, align 8", team.at(word).address(), value)


def follow(cell: Tensor, dtype: DType = I64) -> Tensor:
    """The array at the address that a cell holds."""
    pointer = Pointer("table", dtype)
    emit("follow", I64, 1, cell.address(), detail=pointer)
    return Tensor(pointer, dtype, (ANY,), (1,))


def _architecture() -> str:
    return current().target.triple.partition("-")[0].replace("arm64", "aarch64")


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Denormal floats, which Adam's moments decay to, can take a hundred times as long as others."""
    if _architecture() == "x86_64":
        word = Var(constant(0, I64))
        native("call void @llvm.x86.sse.stmxcsr(ptr {0})", word.address())
        before = word.value
        word.value = before | 0x8040
        native("call void @llvm.x86.sse.ldmxcsr(ptr {0})", word.address())
        yield
        word.value = before
        native("call void @llvm.x86.sse.ldmxcsr(ptr {0})", word.address())
    elif _architecture() == "aarch64":
        before = native("{out} = call i64 @llvm.aarch64.get.fpcr()")
        native("call void @llvm.aarch64.set.fpcr(i64 {0})", before | 1 << 24)
        yield
        native("call void @llvm.aarch64.set.fpcr(i64 {0})", before)
    else:
        yield
