"""What a benchmark prints. Text between `<!-- name -->` and `<!-- /name -->` goes into the manual."""

import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from statistics import geometric_mean

MISSED, SKIPPED = "Missed: ", "Skipped: "


def row(*cells):
    """Whole numbers get commas, and other numbers two decimals."""
    texts = (
        f"{c:,}" if isinstance(c, int) else f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells
    )
    print("|", " | ".join(texts), "|", flush=True)


@contextmanager
def table(name, *titles):
    """The rows that are printed inside make the manual's table of this name."""
    print(f"\n<!-- {name} -->")
    row(*titles)
    print("|---" * len(titles) + "|")
    yield
    print(f"<!-- /{name} -->\n", flush=True)


def figure(name, text):
    """A few words for a sentence of the manual."""
    print(f"<!-- {name} -->{text}<!-- /{name} -->", flush=True)


def at_least(target, value, what):
    if target is not None and not value >= target:
        print(f"{MISSED}{what} is {value:,.6g}, under {target:,}", flush=True)


def at_most(target, value, what):
    if not value <= target:
        print(f"{MISSED}{what} is {value:,.6g}, over {target:,}", flush=True)


def spread(ratios):
    """The cells for "Geometric mean", "Least" and "Most"."""
    return geometric_mean(ratios), min(ratios), max(ratios)


def run_parts(*parts):
    """Runs those that the command line names, or else all. Each gets an empty folder."""
    known = {part.__name__: part for part in parts}
    if not set(sys.argv[1:]) <= known.keys():
        sys.exit(f"The parts are {', '.join(known)}.")
    for name in sys.argv[1:] or known:
        with tempfile.TemporaryDirectory() as folder:
            known[name](Path(folder))
