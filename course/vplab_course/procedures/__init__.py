"""The procedures that set a task's levels, by the names that study.toml gives them."""

from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny
from vplab_core.errors import UserError, suggest

from vplab_course.procedures.procedure import Procedure

PROCEDURES: dict[str, type[Procedure]] = {
    "constant": resolve_name("vplab_course.procedures.constant:Constant"),
    "staircase": resolve_name("vplab_course.procedures.staircase:Staircase"),
    "quest+": resolve_name("vplab_course.procedures.quest:QuestPlus"),
}
"""A new procedure takes one line here. Its name is also the default of its class's `kind`."""


def procedure_class(kind: str) -> type[Procedure]:
    """Return the procedure class that study.toml calls `kind`."""
    if kind not in PROCEDURES:
        raise UserError(f"procedure.kind = '{kind}' is unknown. {suggest(kind, PROCEDURES)}")
    return PROCEDURES[kind]


def _from_stored(data: Any) -> Any:
    return procedure_class(data["kind"]).model_validate(data) if isinstance(data, dict) else data


AnyProcedure = Annotated[Procedure, BeforeValidator(_from_stored), SerializeAsAny()]
