"""Seeded mutations, and what counts as a clear error.

SPRAT_FUZZ=100 runs every test in this folder a hundred times as long, and SPRAT_FUZZ_SEED varies it.
"""

import copy
import dis
import os
import random
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

LENGTH, SEED = float(os.environ.get("SPRAT_FUZZ", 1)), int(os.environ.get("SPRAT_FUZZ_SEED", 0))
EDGES = 0, 1, 2, 0x7F, 0x80, 0xFF, 0x7FFF, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 1, 2**63 - 1, 2**64 - 1
ODD_VALUES = (
    *(None, True, False, 0, 1, -1, 2, 3, 1000, 2**31, 2**63, 10**400, -(10**30), 0.5, 2.0, -1e300),
    *("", "same", "Dense", "\udc80", "x" * 10_000),
    *([], [[]], [1], [0, 0], [2, 3], [None], ["a"], {}, {"a": 1}),
)


def rounds(count):
    """A generator of random numbers for each round."""
    return (random.Random(f"{SEED} {number}") for number in range(int(count * LENGTH)))


def mutated_bytes(rng, content, focus=None):
    """A few changes, most of them within the first `focus` bytes."""
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at = rng.randrange(1 + min(len(content), focus if focus and rng.random() < 0.8 else len(content)))
        size = rng.choice([1, 1, 2, 4, 8])
        match rng.randrange(7):
            case 0:
                content[at : at + 1] = bytes(byte ^ 1 << rng.randrange(8) for byte in content[at : at + 1])
            case 1 | 2:
                content[at : at + size] = rng.randbytes(size)
            case 3:
                content[at : at + size] = (rng.choice(EDGES) % 256**size).to_bytes(
                    size, rng.choice(["big", "little"])
                )
            case 4:
                del content[at : rng.choice([at + size, None])]
            case 5:
                content[at:at] = rng.randbytes(size)
            case 6:
                content[at:at] = content[at : at + size] * rng.choice([1, 3, 1000])
    return bytes(content)


def mutated_json(rng, value):
    """One part is left out, repeated, wrapped, nested deeply, or replaced by another or by an odd value."""
    root = [copy.deepcopy(value)]
    places = list(_places(root))
    (parent, key), (other, other_key) = rng.choice(places), rng.choice(places)
    match rng.randrange(10):
        case 0 if parent is not root:
            del parent[key]
        case 1:
            for _ in range(rng.choice([1, 40, 150])):
                parent[key] = [parent[key]]
        case 2 if isinstance(parent[key], list):
            parent[key] *= rng.choice([2, 50])
        case 3:
            parent[key] = copy.deepcopy(other[other_key])
        case _:
            parent[key] = rng.choice(ODD_VALUES)
    return root[0]


def _places(parent):
    for key in parent if isinstance(parent, dict) else range(min(len(parent), 40)):
        yield parent, key
        if isinstance(parent[key], dict | list):
            yield from _places(parent[key])


@contextmanager
def works_or_explains(*words):
    """The block passes whether its result is right to the function that this yields, or it fails clearly.

    An error must be of a documented type, come from a `raise` in Sprat, and have these words, such as the
    file's name.
    """
    verdicts = []

    def right(verdict):
        assert verdict, "There was no error, and the result is wrong."
        verdicts.append(verdict)

    try:
        yield right
    except (ValueError, TypeError, IndexError, OSError) as error:
        assert all(str(word) in str(error) for word in words), f"{words} are missing from {error!r}"
        assert len(str(error)) < 2000 and not isinstance(error, UnicodeError)
        assert _is_deliberate(error), f"{error!r} is not one of Sprat's own errors."
    else:
        assert verdicts, "There was no error, and the result was not checked."


def _is_deliberate(error):
    """The system's word on a named file counts too."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    is_raise = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    is_ours = last.tb_frame.f_globals["__name__"].split(".")[0] == "sprat"
    return (is_raise and is_ours) or getattr(error, "filename", None) is not None


def script(name, *arguments, prefix=(), **variables):
    """Start one of this folder's scripts."""
    tests = Path(__file__).parent.parent
    search_path = os.pathsep.join([str(tests), *filter(None, [os.environ.get("PYTHONPATH")])])
    return subprocess.Popen(
        [*prefix, sys.executable, "-m", f"robustness.{name}", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1"} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def succeeded(process):
    """The output of a script that has ended well."""
    output = process.communicate(timeout=300 * max(1, LENGTH))[0]
    assert process.returncode == 0, output[-3000:]
    return output
