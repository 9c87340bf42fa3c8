"""The procedures that set a task's levels, by the names that study.toml gives them."""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny
from vplab_core.errors import UserError, suggest

from vplab_course.procedures.constant import Constant
from vplab_course.procedures.procedure import Procedure
from vplab_course.procedures.quest import QuestPlus
from vplab_course.procedures.staircase import Staircase

PROCEDURES: dict[str, type[Procedure]] = {"constant": Constant, "staircase": Staircase, "quest+": QuestPlus}


def procedure_class(kind: str) -> type[Procedure]:
    """Return the class of a kind."""
    if kind not in PROCEDURES:
        raise UserError(f"procedure.kind = '{kind}' is unknown. {suggest(kind, PROCEDURES)}")
    return PROCEDURES[kind]


def _from_stored(data: Any) -> Any:
    return procedure_class(data["kind"]).model_validate(data) if isinstance(data, dict) else data


AnyProcedure = Annotated[Procedure, BeforeValidator(_from_stored), SerializeAsAny()]
