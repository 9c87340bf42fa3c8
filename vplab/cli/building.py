"""Making a command of a method of `Study`, whose signature declares its arguments and options."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin

import typer
from typer.core import TyperGroup
from vplab_core.errors import UserError

import vplab

Handler = Callable[..., None]

_FLAGS = {
    "groups": ["--group"],
    "networks": ["--network"],
    "transformations": ["--transformation"],
    "columns": ["--column"],
    "output": ["--output", "-o"],
    "eligible": ["--eligible/--not-eligible"],
}
"""Where a flag is not its keyword's name. One that may be repeated is singular."""
_FOLDER = Annotated[Path, typer.Argument(metavar="STUDY", help="The study's folder.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Also print each run, hashes and repeated notes.")]
SECTIONS = {
    "Design a study": ("init", "preview", "stimulus", "power", "upgrade"),
    "Predict it": ("cohort", "simulate", "scorecard", "fit"),
    "Run it": ("check", "calibrate", "enroll", "run", "serve", "invite", "status", "pay"),
    "Keep its records": ("amend", "exclude", "withdraw", "fetch", "merge"),
    "Analyse it": ("import", "report", "stats", "export"),
    "Reproduce the papers": ("demo", "simulate", "invariance"),
}
"""The commands as `vplab --help` lists them."""


def _flags(name: str) -> list[str]:
    return _FLAGS.get(name, [f"--{name.replace('_', '-')}"])


def _kinds(annotation: Any) -> Iterator[Any]:
    """Yield each type that an annotation allows."""
    if get_origin(annotation) is Annotated:
        yield from _kinds(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for member in get_args(annotation):
            yield from _kinds(member)
    else:
        yield annotation


def _whole_numbers(text: str, flag: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise UserError(f"{flag} '{text}' is not understood. Give whole numbers and commas, such as 5,10.") from None


def _pairs(texts: list[str], flag: str) -> dict[str, str]:
    from vplab_participants.importing.options import split_pair

    return dict(split_pair(text, flag) for text in texts)


def _as_typed(annotation: Any) -> tuple[Any, str | None, Callable[[Any, str], Any] | None]:
    """Return how a value is typed: its type for Typer, its placeholder, and what turns it into the method's value."""
    kinds = list(_kinds(annotation))
    kind, origin = kinds[0], get_origin(kinds[0])
    if any(get_origin(each) is os.PathLike for each in kinds):
        return Path, "PATH", None
    if origin is Literal:
        return str, "|".join(get_args(kind)), None
    if origin in (dict, Mapping):
        return list[str], "NAME=VALUE", _pairs
    if origin in (tuple, Sequence):
        of_numbers = next(_kinds(get_args(kind)[0])) is int
        return (str, "N,N", _whole_numbers) if of_numbers else (list[str], "TEXT", None)
    return kind, {int: "N", float: "X", str: "TEXT"}.get(kind), None


def _for_typer(parameter: inspect.Parameter) -> inspect.Parameter:
    """Declare a method's parameter to Typer. Left out, it is None, and the method's own default holds."""
    kind, metavar, _ = _as_typed(parameter.annotation)
    about = " ".join(getattr(parameter.annotation, "__metadata__", ()))
    name, default = parameter.name, parameter.default
    flags = [] if kind is bool and default is None and name not in _FLAGS else _flags(name)  # Typer adds a --no-
    if default not in (parameter.empty, None, False, (), {}):
        about += f" [default: {','.join(map(str, default)) if isinstance(default, tuple) else default}]"
    declared = typer.Option(*flags, metavar=metavar, help=about)
    if parameter.kind is parameter.VAR_POSITIONAL:
        kind, declared = list[Path], typer.Argument(metavar="FILE...", help=about)
    elif parameter.kind is not parameter.KEYWORD_ONLY and name not in _FLAGS:
        declared = typer.Argument(metavar="ID" if name == "participant" else name.upper(), help=about)
    default = default if default is parameter.empty else None
    return inspect.Parameter(name, parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind | None, declared])


def _function_for(method: Callable[..., Any], handler: Handler) -> Handler:
    """Return what Typer calls. It hands the study, and the options that were given, to the handler."""
    _, *parameters = inspect.signature(method).parameters.values()
    own = [each for each in inspect.signature(handler).parameters.values() if each.kind is each.KEYWORD_ONLY]
    readers = {each.name: reader for each in parameters if (reader := _as_typed(each.annotation)[2])}

    def run(**typed: Any) -> None:
        folder, verbose = typed.pop("folder"), typed.pop("verbose")
        given = {name: value for name, value in typed.items() if value is not None}
        given |= {name: read(given[name], _flags(name)[0]) for name, read in readers.items() if name in given}
        handler(vplab.Study(folder, output=sys.stderr if given.get("as_json") else None, verbose=verbose), **given)

    folder = inspect.Parameter("folder", inspect.Parameter.KEYWORD_ONLY, annotation=_FOLDER)
    verbose = inspect.Parameter("verbose", inspect.Parameter.KEYWORD_ONLY, annotation=Verbose, default=False)
    declared = [folder, *map(_for_typer, parameters), *own, verbose]
    run.__signature__ = inspect.Signature(declared)  # type: ignore[attr-defined]
    return run


class Commands(TyperGroup):
    """Works out a command's options only once it is chosen, so that the list of commands loads no library."""

    handlers: ClassVar[dict[str, Handler]] = {}

    @classmethod
    def adder(cls, app: typer.Typer) -> Callable[[Handler], Handler]:
        """Return a decorator for the handler of the method that it is named after. Its own keywords are options too."""

        def add(handler: Handler) -> Handler:
            name = handler.__name__.partition("_")[0]
            cls.handlers[name] = handler
            app.command(name, help=handler.__doc__)(lambda: None)
            return handler

        return add

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the commands in the order of a study, each with the whole of its description."""
        width = max(map(len, self.commands))
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), self.commands[name].help) for name in names])

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        """Return the chosen command, with its options."""
        name, chosen, rest = super().resolve_command(ctx, args)
        if handler := self.handlers.get(str(name)):
            alone = typer.Typer(add_completion=False, rich_markup_mode=None)
            function = _function_for(getattr(vplab.Study, handler.__name__), handler)
            alone.command(name, help=handler.__doc__)(function)
            chosen = typer.main.get_command(alone)
        return name, chosen, rest
