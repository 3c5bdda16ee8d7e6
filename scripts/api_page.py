"""Writes docs/api.md from the code's own signatures and docstrings: python -m scripts.api_page"""

import dataclasses
import functools
import inspect
import re
from pathlib import Path

import sprat
from sprat import data, nn, ops
from sprat.cli.app import COMMANDS, load_command
from sprat.data.tables import read_like
from sprat.export.c.result import CExport
from sprat.graph.tracing.operators import Operators
from sprat.nn.parameter import Weight
from sprat.tasks.search import Search
from sprat.tasks.training import Result

PAGE = Path(__file__).parents[1] / "docs/api.md"
TOPICS = {  # a name goes under the longest of these that its module starts with
    "sprat.nn": ("Layers", "models-and-training.md#layers"),
    ("sprat.nn.module", "sprat.nn.sequential", "sprat.nn.presets", "sprat.nn.model_file"): (
        "Models",
        "models-and-training.md",
    ),
    "sprat.ops": ("Functions for formulas", "formulas.md"),
    "sprat.train": ("Training", "models-and-training.md#training"),
    "sprat.data": ("Data sets and the loader", "loading-data.md"),
    "sprat.data.transforms": ("Transforms", "loading-data.md#transforms"),
    ("sprat.data.tables", "sprat"): ("Tables and sensor logs", "reading-files.md"),
    ("sprat.export", "sprat.tasks.calibrating"): ("Export", "export.md"),
    "sprat.tasks.training": ("The default recipes", "command-line.md#from-python"),
    "sprat.tasks.search": ("Search", "search.md"),
    "sprat.sklearn": ("scikit-learn", "ecosystem.md"),
}
# Users receive these, and never make them.
RESULTS = sprat.History, sprat.Evaluation, data.Profile, CExport, Search, Result
INTERNAL = {  # members without an underscore that only Sprat's own parts call
    *(
        "adopt",
        "on_one_thread",
        "fitting",
        "curves",
        "add_validation",
        "children",
        "members",
        "named_members",
        "named_parameters",
        "is_users",
        "is_formula",
        "kinds",
        "learning",
        "graph",
        "graph_of",
        "shapes",
        "task_of",
        "crops",
        "array",
        "take_over",
        "reseed",
        "is_untouched",
        "settings",
        "function",
    ),
    *("batch_sampler", "batches", "begin_epoch", "native", "variant", "epoch_order", "storage", "apply"),
    *("lowered", "facts", "parts", "margins", "window", "features", "axes"),
}
SET_LATER = {  # attributes that a class does not show
    nn.Layer: ["trainable"],
    nn.Module: ["task", "input_shape", "classes", "metadata"],
    data.Dataset: ["classes", "groups"],
    sprat.sklearn.Classifier: ["model_", "classes_"],
    sprat.sklearn.Regressor: ["model_"],
}
PROPERTIES = property | functools.cached_property
FOR_NEW_LAYERS = "lower", "multiply_adds", "output_shape"  # listed once, with Layer


def public_names():
    """Each object, with the name under which it is imported."""
    names = {result: result.__name__ for result in RESULTS} | {read_like: "sprat.data.tables.read_like"}
    prefixes = {sprat: "sprat", nn: "nn", data: "data", ops: "sprat.ops", sprat.sklearn: "sprat.sklearn"}
    for module, prefix in prefixes.items():
        names |= {getattr(module, name): f"{prefix}.{name}" for name in module.__all__}
    return {thing: name for thing, name in names.items() if not inspect.ismodule(thing)}


def topic(thing):
    starts = {
        start: found for key, found in TOPICS.items() for start in (key if type(key) is tuple else [key])
    }
    return starts[max(filter(thing.__module__.startswith, starts), key=len)]


class Shown(str):
    __repr__ = str.__str__


def signature(thing):
    """Without annotations."""
    parameters = [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]
    return str(inspect.Signature([p.replace(annotation=p.empty, default=default(p)) for p in parameters]))


def default(p):
    """As a user would write it: a class by its name, and `fit`'s stand-in for True as True."""
    if p.default is p.empty:
        return p.empty
    value = bool(p.default) if str(p.annotation) == "bool | int" else p.default
    return Shown(getattr(value, "__name__", None) or repr(value).replace("'", '"'))


def entry(head, thing, indent=""):
    summary = " ".join((thing.__doc__ or "").split("\n\n")[0].split())
    summary = re.sub(
        r" See `.*|^\w+\(\w+: .*", "", summary
    )  # a pointer into the source; a dataclass's own text
    return f"{indent}- `{head}`" + f": {summary}" * bool(summary)


def members(kind, listed):
    """Those that the class defines or takes from a base that has no entry of its own."""
    owners = [
        owner for owner in kind.__mro__ if owner.__module__.startswith("sprat") and owner is not Operators
    ]
    known = {name for base in owners[1:] if base in listed for name in dir(base)}
    hidden = {*INTERNAL, *FOR_NEW_LAYERS * (kind is not nn.Layer)}
    plain = [field.name for field in dataclasses.fields(kind)] if kind in RESULTS else []
    for name in dict.fromkeys(name for owner in owners for name in vars(owner)):
        member = inspect.getattr_static(kind, name)
        if (
            name[0] == "_"
            or name in hidden
            or (name in known and not (name in vars(kind) and member.__doc__))
        ):
            continue
        if inspect.isfunction(member):
            yield entry(name + signature(member), member, "  ")
        elif isinstance(member, PROPERTIES) and member.__doc__:
            yield entry(name, member, "  ")
        elif isinstance(member, PROPERTIES | Weight):
            plain.append(name)
    if plain := [name for name in plain + SET_LATER.get(kind, []) if name[0] != "_" and name not in INTERNAL]:
        yield "  - Attributes: " + ", ".join(f"`{name}`" for name in plain)


def python_sections():
    names = public_names()
    for title, page in TOPICS.values():
        yield f"\n## {title}\n\n[More on this topic]({page})\n"
        for thing in sorted((t for t in names if topic(t)[0] == title), key=lambda t: names[t].lower()):
            yield entry(names[thing] + ("" if thing in RESULTS else signature(thing)), thing)
            if inspect.isclass(thing):
                yield from members(thing, names)


def option_rows(parameters):
    yield "| Option | Meaning |\n|---|---|"
    for p in parameters:
        if p.param_type_name == "argument":
            head, note = p.name.upper() if p.required else f"[{p.name.upper()}]", ""
        elif p.is_flag:
            head, note = ", ".join(p.opts + p.secondary_opts), f" By default `{p.opts[0]}`." * bool(p.default)
        else:
            head = f"{p.opts[0]} {p.metavar or '...'}"
            note = " Required." if p.required else f" By default {p.default}." * (p.default is not None)
        yield f"| `{head}` | {p.help}{note} |"


def command_sections():
    yield "\n## Commands\n\n[More on this topic](command-line.md)"
    commands, shared = {name: load_command(name) for name in COMMANDS}, {}
    for name, command in commands.items():
        yield f"\n### sprat {name}\n\n{command.help}\n"
        yield from option_rows(p for p in command.params if not hasattr(p, "heading"))
        for p in filter(lambda p: hasattr(p, "heading"), command.params):
            takers, options = shared.setdefault(p.heading, ({}, {}))
            takers[f"`{name}`"], options[p.name] = None, p
    for title, (takers, options) in shared.items():
        yield f"\n### {title}\n\nOptions of {', '.join(takers)}.\n"
        yield from option_rows(options.values())


def header_section():
    model = nn.MLP([4, 3])
    header = sprat.export_c(model, None, name="net", trainable=True).header
    yield "\n## The C header\n\n[More on this topic](export.md#c)\n"
    yield 'This is `net.h`, for `nn.MLP([4, 3])` and `name="net"`.'
    yield "What follows `net_selftest` comes with `trainable=True`.\n"
    yield f"```c\n{header}```"


def page():
    opening = (
        "<!-- `make docs` writes this page from the code. Edit the docstrings, not the page. -->\n"
        "# API reference\n\n"
        "The names assume `import sprat` and `from sprat import data, nn, ops`. "
        "`help(name)` has the whole docstring."
    )
    return "\n".join([opening, *python_sections(), *command_sections(), *header_section()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
