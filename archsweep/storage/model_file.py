"""An exported model: a .keras archive with one more entry, which plain Keras ignores."""

import io
import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from archsweep.core.examples import Shapes
from archsweep.core.settings import JsonObject
from archsweep.utils.errors import InputError

FORMAT_VERSION = 1
METADATA_ENTRY = "archsweep.json"


@dataclass(frozen=True)
class ModelMetadata:
    """The content of the archive's archsweep.json. The field names are its keys."""

    task: str
    installed: bool
    """Whether `task` is the name of an entry point, and not of the user's class."""
    settings: JsonObject
    """The task's explicit settings."""
    memory: JsonObject
    """The result of `Task.memory`."""
    shapes: Shapes
    builder: tuple[str, JsonObject] | None
    """The name and settings of the builder, if it is installed."""
    any_length: bool
    architecture: str = ""
    configuration: str = ""
    seed: int | None = None
    threshold: float | None = None
    scores: dict[str, float | None] = field(default_factory=dict)
    """The validation and test value of the ranking metric."""
    reference_outputs: list[float] = field(default_factory=list)
    """With the user's layers or functions: outputs on a fixed input, to detect edits to them."""
    format: int = FORMAT_VERSION


def add_metadata(content: bytes, metadata: ModelMetadata) -> bytes:
    """Return the .keras archive `content` with `metadata` in place of any that it had."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            if name != METADATA_ENTRY:
                target.writestr(name, source.read(name))
        target.writestr(METADATA_ENTRY, to_json(metadata, indent=1, inf_nan_mode="null"))
    return file.getvalue()


def list_custom_objects(content: bytes) -> list[str]:
    """Return the registered names of the classes and functions in `content` that are not Keras'.

    Raises:
        InputError: The .keras archive `content` holds a Python lambda, which is not safe to load.
    """
    names: set[str] = set()

    def visit_object(config: JsonObject) -> JsonObject:
        if config.get("class_name") == "__lambda__":
            raise InputError(
                "the model has a Lambda layer or an activation that is a Python lambda, which "
                "`archsweep predict` cannot load in safe mode. Apply keras.ops to the tensor "
                "directly, or replace the lambda with a def at the top level of its file"
            )
        if "class_name" in config and str(config.get("module", "keras")).split(".")[0] != "keras":
            is_function = config["class_name"] == "function"
            name = config["config"] if is_function else config.get("registered_name")
            names.add(name or config["class_name"])
        return config

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        json.loads(archive.read("config.json"), object_hook=visit_object)
    return sorted(names)


def read_metadata(source: Path | bytes) -> ModelMetadata:
    """Return the metadata of `source`, the path or the content of an exported model."""
    name = source if isinstance(source, Path) else "the stored model"
    try:
        with zipfile.ZipFile(source if isinstance(source, Path) else io.BytesIO(source)) as archive:
            content = from_json(archive.read(METADATA_ENTRY))
        if (version := content["format"]) <= FORMAT_VERSION:
            return TypeAdapter(ModelMetadata).validate_python(content)
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror}") from None
    except zipfile.BadZipFile, KeyError, ValueError, TypeError:
        raise InputError(f"{name} is damaged, or is not from `archsweep export`") from None
    raise InputError(f"{name} has format {version}, from a newer archsweep. Upgrade archsweep")
