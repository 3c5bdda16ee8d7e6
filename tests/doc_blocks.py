"""The code in a page of the manual."""

import re
import shlex

BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.DOTALL | re.MULTILINE)


def blocks(text):
    """Each fenced block's language and code. Empty lines in front keep the page's line numbers."""
    for found in BLOCK.finditer(text):
        code = re.sub(f"(?m)^{found[1]}", "", found[3])
        yield found[2], "\n" * text.count("\n", 0, found.start(3)) + code


def command_lines(language, code):
    lines = code.replace("\\\n", " ").splitlines()
    if language == "console":
        lines = [line[2:] for line in lines if line.startswith("$ ")]
    for line in lines:
        words = shlex.split(line, comments=True)
        while words and re.match(r"[A-Z_]+=", words[0]):  # SPRAT_DATA=... says where benchmarks look
            del words[0]
        if words:
            yield [words[0].removeprefix(".venv/bin/"), *words[1:]]
