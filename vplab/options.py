"""An option is declared once: in the signature of a method of `Study`, or as a field of the settings that it takes.

The commands and the reference are made from those signatures. A text in a parameter's `Annotated` is its help.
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
    """Settle a path in an argument. It starts at the working folder, and one in study.toml at the study's."""
    return str(Path(path).expanduser().absolute())


def takes(settings: type[BaseModel], *names: str, overriding: bool = False) -> Callable[[Method], Method]:
    """Give a method some fields of the settings, or all, as keywords. They arrive in its `**options`.

    With `overriding` they are keys of study.toml, whose values stay in force where the keyword is None.
    """
    keywords = []
    for name in names or settings.model_fields:
        field = settings.model_fields[name]
        about = " ".join((field.description or "").split()) + (" In place of study.toml's." if overriding else "")
        default = None if overriding else field.default
        annotation = Annotated[field.annotation, about]  # type: ignore[name-defined]
        keywords.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation))

    def with_keywords(method: Method) -> Method:
        signature = inspect.signature(method)
        own = [each for each in signature.parameters.values() if each.name != "options"]
        signature = signature.replace(parameters=sorted([*own, *keywords], key=lambda each: each.kind))

        @functools.wraps(method)
        def checked(*arguments: Any, **options: Any) -> Any:
            signature.bind(*arguments, **options)  # refuses a keyword that is none of them
            return inspect.unwrap(method)(*arguments, **options)

        checked.__signature__ = signature  # type: ignore[attr-defined]
        return cast(Method, checked)

    return with_keywords
