"""`archsweep list`: the installed plugins, with their settings."""

import json
import tomllib
from textwrap import shorten

from archsweep.core.settings import Settings, to_json_value
from archsweep.core.task import Task
from archsweep.core.training import Training
from archsweep.planning.plugins import Group, list_entry_points
from archsweep.planning.study import Search
from archsweep.planning.study_file import list_built_in_studies
from archsweep.utils.error_context import format_exception


def format_listing() -> str:
    """Return the tasks, models, training and search settings, and built-in studies as text."""
    lines = ["Tasks", *_format_plugins("tasks")]
    lines += ["", "Settings of every task", *_format_settings(Task)]
    lines += ["", "Models", *_format_plugins("models")]
    lines += ["", "Training", *_format_settings(Training)]
    lines += ["", "Search", *_format_settings(Search), "", "Built-in studies"]
    for name, path in list_built_in_studies().items():
        description = tomllib.loads(path.read_text("utf-8"))["description"]
        lines.append(f"  {name}: {shorten(description, 150, placeholder=' ...')}")
    return "\n".join(lines)


def _format_plugins(group: Group) -> list[str]:
    lines = []
    for name, entry_point in list_entry_points(group).items():
        try:
            definition = entry_point.load()
        except Exception as error:  # one broken package must not hide the others
            lines.append(f"  {name}: cannot be loaded: {format_exception(error)}")
            continue
        lines.append(f"  {name}: {(definition.__doc__ or '').partition('\n')[0]}")
        if hasattr(definition, "model_fields"):
            lines += _format_settings(definition, Task if group == "tasks" else Settings)
    return lines


def _format_settings(settings: type[Settings], base: type[Settings] = Settings) -> list[str]:
    """Format the fields of `settings`, except those that `base` has with the same default."""
    lines = []
    for name, field in settings.model_fields.items():
        if name in base.model_fields and base.model_fields[name].default == field.default:
            continue
        default = field.get_default(call_default_factory=True, validated_data={})
        value = "(required)" if field.is_required() else json.dumps(to_json_value(default))
        # A subclass that only changes a default inherits the description.
        fields = (getattr(one, "model_fields", {}).get(name) for one in settings.__mro__)
        description = next((one.description for one in fields if one and one.description), "")
        lines.append(f"      {f'{name} = {value}':<32} {' '.join(description.split())}".rstrip())
    return lines
