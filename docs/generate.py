"""Write settings.md and api.md from the code: python docs/generate.py

With --check it writes nothing, and fails if a page is out of date.
"""

import dataclasses
import inspect
import re
import sys
import typing
from pathlib import Path

from vplab_core.settings import nested_model, toml_value
from vplab_course.conditions import TaskEntry, TaskTables
from vplab_course.design import StageEntry
from vplab_course.earlier import EarlierSettings
from vplab_course.procedures import PROCEDURES
from vplab_course.script import QuestionEntry, ScriptSettings
from vplab_course.task import TaskSettings
from vplab_course.template import TemplateSettings
from vplab_course.trial_settings import TrialSettings
from vplab_experiment.rig import RigSettings
from vplab_stimuli.kinds import STIMULI
from vplab_stimuli.stimulus import Stimulus

import vplab
from vplab.settings import StudySettings

BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤", "max_length": "length ≤"}
API_START = """# Python API

Generated from the code by `python docs/generate.py`. These names, the command and the stored formats are public, and
will keep working. Every other module is internal. [Work in a notebook](notebook.md) has a longer example.

```python
import vplab

study = vplab.Study.init("my-study")
study.cohort(per_group=1)  # simulated people
people = study.tables()["participants"]
print(vplab.stats.permutation_test(people, "li").p_greater)
```

## vplab
"""


def default_of(field):
    if field.is_required():
        return "`required`"
    if field.default is None:
        return "`unset`"
    text = toml_value(field.default)
    return "a text" if len(text) > 90 else f"`{text}`"


def range_of(field):
    limits = []
    for rule in field.metadata:
        limits += [f"{sign} {getattr(rule, key):,}" for key, sign in BOUNDS.items() if hasattr(rule, key)]
    return ", ".join(limits)


def rows(model, names):
    for name in names:
        field = model.model_fields[name]
        yield f"| `{name}` | {default_of(field)} | {range_of(field)} | {words(field.description)} |"


def words(text):
    return " ".join(text.split())


def tables(model, heading="Top level", text="", prefix="", without=()):
    """Describe a model's settings, and then the tables within it."""
    fields = {name: field for name, field in model.model_fields.items() if name not in without}
    nested = {name: inner for name, field in fields.items() if (inner := nested_model(field.annotation))}
    lines = [f"### {heading}", "", *([words(text), ""] if text else [])]
    if plain := [name for name in fields if name not in nested]:
        lines += ["| Setting | Default | Range | Meaning |", "|---|---|---|---|", *rows(model, plain), ""]
    for name, inner in nested.items():
        listed = typing.get_origin(fields[name].annotation) is tuple
        title = f"`[[{prefix}{name}]]`" if listed else f"`[{prefix}{name}]`"
        lines += tables(inner, title, fields[name].description, f"{prefix}{name}.")
    return lines


def study_toml():
    apart = {*TaskTables.model_fields, "tasks", "stages"}
    others = {name for name, field in StudySettings.model_fields.items() if nested_model(field.annotation)} - {"groups"}
    lines = tables(StudySettings, without=apart | others)
    lines += tables(TaskEntry, "`[tasks.NAME]`", "A task. Its tables override the defaults of the same name.")
    lines += tables(TaskSettings, "`[tasks.NAME]`, in either form", TaskSettings.__doc__)
    lines += tables(TemplateSettings, "`[tasks.NAME]`, with `judge`", TemplateSettings.__doc__)
    lines += tables(ScriptSettings, "`[tasks.NAME]`, with `scenes`", ScriptSettings.__doc__, "tasks.NAME.")
    lines += tables(QuestionEntry, "`[tasks.NAME.questions.NAME]`", QuestionEntry.__doc__)
    lines += tables(EarlierSettings, "A value from an earlier threshold", EarlierSettings.__doc__)
    lines += tables(StageEntry, "`[[stages]]`", "The stages, in order.", "stages.")
    lines += tables(Stimulus, "`[stimulus]`", "Every kind has these.")
    for kind, model in STIMULI.items():
        lines += tables(model, f'`[stimulus]`, `kind = "{kind}"`', model.__doc__, without=Stimulus.model_fields)
    lines += tables(TrialSettings, "`[trial]`", TrialSettings.__doc__)
    for kind, model in PROCEDURES.items():
        lines += tables(model, f'`[procedure]`, `kind = "{kind}"`', model.__doc__, without=["kind"])
    return lines + tables(StudySettings, without=StudySettings.model_fields.keys() - (others - apart))[2:]


def settings_page():
    start = """# Settings

Generated from the code by `python docs/generate.py`. A setting that is left out has its default. An unknown or
impossible one is refused by name. A path starts at the study's folder, but one given as a flag or an argument starts
at the working folder.
"""
    parts = {"study.toml": study_toml(), "rig.toml": tables(RigSettings)}
    return "\n".join([start, *(line for title, lines in parts.items() for line in (f"## {title}", "", *lines))])


def arguments(item):
    """List the arguments that have a help text."""
    parameters = inspect.signature(item).parameters.values() if inspect.isfunction(item) else ()
    helps = {each.name: " ".join(getattr(each.annotation, "__metadata__", ())).strip() for each in parameters}
    return "\n".join(f"- `{name}`: {text}" for name, text in helps.items() if text)


def entry(name, item):
    if dataclasses.is_dataclass(item):
        call = f"{name}: {', '.join(field.name for field in dataclasses.fields(item))}"
    elif isinstance(item, property) or (
        inspect.isclass(item) and issubclass(item, (Exception, Stimulus, vplab.Backbone))
    ):
        call = name
    else:
        signature = inspect.signature(item)
        parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
        call = f"{name}{signature.replace(parameters=parameters, return_annotation=signature.empty)}"
    about, sign, example = inspect.getdoc(item).partition(">>>")
    text = "\n\n".join(filter(None, [about.strip(), arguments(item), sign and f"```pycon\n>>>{example}\n```"]))
    return [f"- `{call}`", "", re.sub(r"(?m)^(?=.)", "    ", text), ""]


def api_page():
    lines = [API_START]
    for name in vplab.__all__:
        lines += entry(name, getattr(vplab, name))
    lines += entry("Stimulus.draw", Stimulus.draw)
    for name in ("build", "layers", "pool"):
        lines += entry(f"Backbone.{name}", getattr(vplab.Backbone, name))
    for name in ("instruct", "evidence", "learn"):
        lines += entry(f"Observer.{name}", getattr(vplab.Observer, name))
    lines += ["## Methods of Study", ""]
    for name in (name for name in vars(vplab.Study) if not name.startswith("_")):
        lines += entry(name, getattr(vplab.Study, name))
    lines += ["## vplab.stats", "", inspect.getdoc(vplab.stats), ""]
    for name in sorted(vplab.stats.__all__, key=lambda name: name[0].isupper()):
        lines += entry(name, getattr(vplab.stats, name))
    return "\n".join(lines)


PAGES = {"settings.md": settings_page, "api.md": api_page}

if __name__ == "__main__":
    for file, page in PAGES.items():
        path = Path(__file__).with_name(file)
        if "--check" not in sys.argv:
            path.write_text(page(), "utf-8", newline="\n")
        elif path.read_text("utf-8") != page():
            sys.exit(f"{path} is out of date. Run python docs/generate.py.")
