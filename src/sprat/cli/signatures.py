"""Commands from the signatures of functions. Typer does this too, but takes 0.15 s to start."""

import inspect
import typing
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Any

import click


class Option:
    """In `Annotated[int, Option(help="...")]`. Parameters before the `*` become arguments, not options."""

    def __init__(
        self, flag: str | None = None, *, min: int | None = None, parser: Any = None, **settings: Any
    ):
        self.flag, self.settings = flag, settings
        self.type = parser or (None if min is None else click.IntRange(min))


class Shared(click.Option):
    """An option that several commands list under one heading."""

    def __init__(self, flag: str, heading: str, **settings: Any) -> None:
        super().__init__([flag], **settings)
        self.heading = heading


class Argument(click.Argument):
    """Before Click 8.5 an argument has no help."""

    def __init__(self, name: str, help: str, **settings: Any) -> None:
        super().__init__([name], **settings)
        self.help = help


class Command(click.Command):
    def format_arguments(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """They are listed with the options, in every version of Click."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        arguments = [
            (each.human_readable_name, each.help) for each in self.params if isinstance(each, Argument)
        ]
        sections: dict[str, list[Any]] = {"Arguments": arguments, "Options": []}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option):
                heading = option.heading if isinstance(option, Shared) else "Options"
                sections.setdefault(heading, []).append(option.get_help_record(ctx))
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def parameters_of(function: Callable[..., None]) -> list[click.Parameter]:
    """Of those that are annotated with an Option."""
    given = inspect.signature(function).parameters.values()
    return [
        _parameter(each, *typing.get_args(each.annotation))
        for each in given
        if typing.get_args(each.annotation)
    ]


def _parameter(given: inspect.Parameter, kind: Any, option: Option) -> click.Parameter:
    kind = next(iter(typing.get_args(kind)), kind)  # without its `| None`
    is_list = typing.get_origin(kind) is list
    settings: dict[str, Any] = {"required": given.default is given.empty}
    if not settings["required"]:
        settings["default"] = given.default
    settings["type"] = option.type or _click_type(typing.get_args(kind)[0] if is_list else kind)
    settings |= option.settings
    if given.kind is not given.KEYWORD_ONLY:
        return Argument(given.name, **settings)
    flag = option.flag or flag_of(given.name)
    return click.Option(
        [flag, given.name], is_flag=kind is bool or None, multiple=is_list, show_default=True, **settings
    )


def _click_type(kind: Any) -> Any:
    if issubclass(kind, Enum):
        return click.Choice(kind, case_sensitive=False)
    return click.Path(path_type=Path, readable=False) if kind is Path else kind
