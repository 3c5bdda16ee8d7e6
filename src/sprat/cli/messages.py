"""The library's messages, as a terminal should get them. It loads nothing heavy."""

import re
import sys

from sprat.cli.flags import DATA_FLAGS, STREAM_FLAGS
from sprat.cli.signatures import flag_of

_PHRASES = {
    "channels_first=True": "--channels-first",
    "channels_first=False": "--channels-last",
    "header=True": "--header",
    "header=False": "--no-header",
    "header=[...]": "--names A,B,C",
}
_OF_TRAINING = "folds", "ensemble", "balance", "false_alarms", "epochs", "model", "test", "labels"
_OF_CHIPS = "max_ms", "mhz", "target", "counts", "jobs"
_KEYWORD = re.compile(
    rf"""(?<![\w'"-])
    (?P<name>{"|".join([*DATA_FLAGS, *STREAM_FLAGS, *_OF_TRAINING, *_OF_CHIPS])})=
    (?: \[(?P<items>[^\]]*)\]
      | (?P<value>'[^' ]*' | '[^']*\{{[^']*' | \w+)  # only a pattern may have spaces
    )?""",
    re.VERBOSE,
)


def as_flags(message: str) -> str:
    """With its keywords spelt as on the command line.

    >>> as_flags("Give max_gap=, task='values' or missing=[-200].")
    "Give --max-gap, --task 'values' or --missing -200."
    """
    for phrase, flag in _PHRASES.items():
        message = message.replace(phrase, flag)
    return _KEYWORD.sub(_respelt, message)


def _respelt(found: re.Match[str]) -> str:
    return f"{flag_of(found['name'])} {found['items'] or found['value'] or ''}".strip()


def plain(text: object) -> str:
    """Users' names can hold control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def say(text: str) -> None:
    print(plain(text), file=sys.stderr)
