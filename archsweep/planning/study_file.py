"""Loads a study from a TOML file, a built-in name or a dict."""

import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from archsweep.core.report_settings import ReportSettings
from archsweep.core.settings import Json, JsonObject, Settings, validate_settings
from archsweep.core.training import Training
from archsweep.planning.grid import Grid, normalize_value
from archsweep.planning.overrides import apply_override
from archsweep.planning.plugins import Group, find_plugin
from archsweep.planning.study import SECTIONS, Entry, Search, Study, parse_seeds
from archsweep.planning.user_modules import reset_modules
from archsweep.utils import limits
from archsweep.utils.error_context import error_context
from archsweep.utils.errors import InputError, resolve_name
from archsweep.utils.text import read_text

type StudySource = str | PathLike[str] | Mapping[str, object]

_STUDIES_DIRECTORY = Path(__file__).parents[1] / "studies"


def list_built_in_studies() -> dict[str, Path]:
    """Return the file of each built-in study, by name."""
    return {path.stem: path for path in sorted(_STUDIES_DIRECTORY.glob("*.toml"))}


def load_study(source: StudySource, overrides: Mapping[str, object] | None = None) -> Study:
    """Parse a study.

    Args:
        source: A TOML file, the name of a built-in study, or a dict with a file's structure.
        overrides: Values by dotted key, such as seeds, training.epochs or models.gru.units.
    """
    if isinstance(source, Mapping):
        name, directory, location, table = "study", Path.cwd(), "the study", source
    else:
        path = Path(source)
        if not path.is_file() and not path.suffix and len(path.parts) == 1:
            studies = list_built_in_studies()
            path = studies[resolve_name(str(path), studies, "file or built-in study")]
        name, directory, location = path.stem, path.absolute().parent, str(source)
        table = _read_toml(path)
    reset_modules()
    with error_context(location):
        study = _parse_study(table, name, directory, location)
    for key, value in (overrides or {}).items():
        with error_context(f"--set {key}"):
            study = apply_override(study, key.split("."), value)
    return study


def _read_toml(path: Path) -> JsonObject:
    if path.is_file():
        size = path.stat().st_size
        limits.check_limit(f"{path}: its size in bytes", size, limits.MAX_STUDY_BYTES)
    text = read_text(path).replace("\xa0", " ")  # web pages indent with no-break spaces
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        line = text.split("\n")[error.lineno - 1].strip()[:100]
        raise InputError(f"{path}: not valid TOML: {error}: {line!r}") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None


def _parse_study(content: Mapping[str, Json], name: str, directory: Path, location: str) -> Study:
    table = {resolve_name(str(key), SECTIONS, "key"): value for key, value in content.items()}
    # Only a task's plugin tells which of its settings are opaque.
    table |= {key: normalize_value(value) for key, value in table.items() if key != "tasks"}
    for key in ("training", "search", "report"):
        if not isinstance(table.setdefault(key, {}), dict):
            raise InputError(f"{key} must be one table, written [{key}]")
    with error_context("training"):
        training = Grid.parse(table["training"], Training.model_fields)
    with error_context("search"):
        search = validate_settings(Search, table["search"])
    with error_context("report"):
        report = validate_settings(ReportSettings, table["report"])
    return Study(
        location,
        directory,
        str(table.get("name", name)),
        str(table.get("description", "")).strip(),
        parse_seeds(table.get("seeds", 1)),
        str(table["rank_by"]) if "rank_by" in table else None,
        _parse_entries("tasks", table.get("tasks"), directory),
        _parse_entries("models", table.get("models"), directory),
        training,
        search,
        report,
    )


def _parse_entries(group: Group, tables: Json, directory: Path) -> list[Entry]:
    if not isinstance(tables, Mapping | list | tuple):
        tables = normalize_value(tables)
    if not tables:
        raise InputError(f"there are no {group}. Add a [[{group}]] table with a name")
    entries = []
    for number, table in enumerate(tables if isinstance(tables, list | tuple) else [tables], 1):
        with error_context(location := f"{group} entry {number}"):
            entries.append(_parse_entry(group, table, directory, location))
    return entries


def _parse_entry(group: Group, content: Json, directory: Path, location: str) -> Entry:
    entry_keys = "name", "label", "training", *(["tasks"] if group == "models" else [])
    options, settings = {}, {}
    for key, value in (content if isinstance(content, Mapping) else {"name": content}).items():
        if str(key).lower() in entry_keys:
            options[key.lower()] = normalize_value(value)
        else:
            settings[str(key)] = value
    if "name" not in options:
        raise InputError("name is missing")
    reference, label, tasks = options["name"], options.get("label"), options.get("tasks")
    instance_settings = {}
    if isinstance(reference, Settings):
        explicit_keys = sorted(reference.model_fields_set)
        instance_settings = {key: getattr(reference, key) for key in explicit_keys}
        reference = type(reference)
    plugin = find_plugin(group, reference, directory)
    given_settings = normalize_value(plugin.split_settings(settings)[0])
    settings, opaque_settings = plugin.split_settings(instance_settings | settings | given_settings)
    valid_keys = [*plugin.setting_names, "grid", "tune", *entry_keys]
    for key in settings:
        resolve_name(key, valid_keys, f"setting of {plugin.name}")
    if not isinstance(training := options.get("training") or {}, dict):
        raise InputError("training must be a table, such as training.epochs = 100")
    with error_context("training"):
        training_grid = Grid.parse(training, Training.model_fields)
    return Entry(
        f"{location} ({plugin.name})",
        plugin,
        None if label is None else str(label),
        Grid.parse(settings, plugin.setting_names),
        training_grid,
        None if tasks is None else tuple(map(str, tasks if isinstance(tasks, list) else [tasks])),
        opaque_settings,
    )
