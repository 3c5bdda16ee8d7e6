"""Text and arrays as C. No text of a user's can become code."""

import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from sprat.arrays import Array
from sprat.compiler.c_syntax import WIDTH, c_literal, c_type

# As many items as fit into a line, or else one. A zero byte stands for the space after each.
_ROW = re.compile(rf"(.{{1,{WIDTH - 4}}}|[^\0]+)\0")


def c_string(text: str) -> str:
    """A literal with the text's UTF-8 bytes. `?` is escaped, as two of them may start a trigraph."""
    escapes = {code: f"\\{code:03o}" for code in (*range(32), *range(127, 256))}
    escapes |= {ord(character): f"\\{character}" for character in '"\\?'}
    return f'"{text.encode(errors="replace").decode("latin-1").translate(escapes)}"'


def c_words(texts: Sequence[str], reserved: Collection[str] = ()) -> list[str]:
    """A distinct ending of a macro's name for each text. Those that would be alike get their index.

    >>> c_words(["walk up", "Épée", "-1", "1", "a+", "a-", "走る", "count"], {"COUNT"})
    ['WALK_UP', 'EPEE', 'MINUS_1', '1', 'A_4', 'A_5', '6', 'COUNT_7']
    """
    plain = (unicodedata.normalize("NFKD", text.upper()).encode("ascii", "ignore").decode() for text in texts)
    words = [
        "_".join(re.findall(r"[A-Z\d]+", re.sub(r"^-(?=\d)", "MINUS ", text.upper())[:60])) for text in plain
    ]
    uses = Counter([*words, *reserved, ""])
    for index, word in enumerate(words):
        if uses[word] > 1:
            word = f"{word}_{index}".lstrip("_")
            while uses[word]:
                word += f"_{index}"
            words[index], uses[word] = word, 1
    return words


def comment(*paragraphs: str, indent: str = "") -> str:
    """A comment that no text can end, extend or hide. Each line of a paragraph is wrapped on its own."""
    lines: list[str] = []
    for line in "\n\n".join(filter(None, paragraphs)).split("\n"):
        line = "".join(character if character.isprintable() else " " for character in line)
        line = line.replace("*/", "* /").replace("/*", "/ *")
        line = re.sub(r"\?(?=\?)", "? ", line)  # two in a row may start a trigraph
        hanging = " " * (len(line) - len(line.lstrip())) * 2
        lines += textwrap.wrap(line, WIDTH - 6 - len(indent), subsequent_indent=hanging) or [""]
    lines = [f"{line}." if line.endswith("\\") else line for line in lines]
    if len(lines) == 1:
        return f"{indent}/* {lines[0]} */\n"
    return "".join(f"{indent}{line}".rstrip() + "\n" for line in ["/*", *[f" * {s}" for s in lines], " */"])


def dimensions(shape: Sequence[int]) -> str:
    return "".join(f"[{length}]" for length in shape) or "[1]"


def c_array(declaration: str, items: Iterable[str]) -> str:
    rows = _ROW.findall(",\0".join([*items, ""]))
    body = "\n    ".join(rows).replace("\0", " ")
    return f"{declaration} = {{\n    {body}\n}};\n"


def c_constant(name: str, array: Array, attribute: str = "") -> str:
    """It may hold infinities, as a mask for a softmax does."""
    if np.isnan(array).any():
        raise ValueError(f"The constants of {name} are no numbers. Are the model's weights sound?")
    size = " * ".join(str(length) for length in array.shape if length > 1) or "1"
    declaration = f"static const {c_type(array.dtype)} {name}[{size}] {attribute}".rstrip()
    return c_array(declaration, _literals(array.ravel()))


def _literals(numbers: Array) -> Iterable[str]:
    """`c_literal` of many numbers, without choosing the form for each."""
    if numbers.dtype == np.float32 and np.isfinite(numbers).all():
        return [text + "f" for text in map(str, numbers)]
    distinct, places = np.unique(numbers, return_inverse=True)  # int8 weights have few
    return np.array([c_literal(n, numbers.dtype) for n in distinct.tolist()], object)[places]
