"""Declaring each option once: in the signature of a method of `Study`, or as a field of the settings that it takes.

The commands and the API reference are generated from those signatures. The text in a parameter's `Annotated` is its
help.
"""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

from pydantic import BaseModel

PathLike = str | os.PathLike[str]
Method = TypeVar("Method", bound=Callable[..., Any])


def absolute(path: PathLike) -> str:
    """Make a path that was given as an argument absolute.

    Such a path is relative to the working folder, whereas a path in study.toml is relative to the study's folder.
    """
    return str(Path(path).expanduser().absolute())


def takes(settings: type[BaseModel], *names: str, overriding: bool = False) -> Callable[[Method], Method]:
    """Return a decorator that gives a method the named fields of the settings, or all of them, as keyword arguments.

    The method receives them in its `**options`. With `overriding`, the fields are keys of study.toml, whose values stay
    in force where the keyword is None.
    """
    keywords = []
    for name in names or settings.model_fields:
        field = settings.model_fields[name]
        help_text = " ".join((field.description or "").split()) + (" This overrides study.toml." if overriding else "")
        default = None if overriding else field.default
        annotation = Annotated[field.annotation, help_text]  # type: ignore[name-defined]
        keywords.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation))

    def with_keywords(method: Method) -> Method:
        signature = inspect.signature(method)
        own = [each for each in signature.parameters.values() if each.name != "options"]
        signature = signature.replace(parameters=sorted([*own, *keywords], key=lambda each: each.kind))

        @functools.wraps(method)
        def checked(*arguments: Any, **options: Any) -> Any:
            signature.bind(*arguments, **options)  # raises TypeError for an unknown keyword
            return inspect.unwrap(method)(*arguments, **options)

        checked.__signature__ = signature  # type: ignore[attr-defined]
        return cast(Method, checked)

    return with_keywords
