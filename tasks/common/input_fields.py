"""Validation of the input records of `archsweep predict`."""

from collections.abc import Callable, Mapping
from functools import cache
from types import GenericAlias
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from archsweep import InputError

type Record = Mapping[str, object]
"""One JSON object that `archsweep predict` reads."""

_get_adapter: Callable[[object], TypeAdapter] = cache(TypeAdapter)


def read_field(record: Record, key: str, annotation: object) -> Any:
    """Return `record[key]`, validated against the type `annotation`.

    Raises:
        InputError: The field is missing or invalid. The message names the field and the value.
    """
    if key not in record:
        raise InputError(f"the input record has no {key!r}, only {list(record)[:20]}")
    try:
        return _get_adapter(annotation).validate_python(record[key])
    except ValidationError as error:
        detail = error.errors()[0]
        subscripts = "".join(f"[{index}]" for index in detail["loc"])
        raise InputError(
            f"{key}{subscripts}: {detail['msg']}, not {detail['input']!r:.60}"
        ) from None


# Cached so that equal arguments return one annotation, and therefore reuse one adapter.
@cache
def make_integer_type(minimum: int, maximum: int | None = None) -> object:
    """Return the annotation of an integer from `minimum` to `maximum`, both included."""
    return Annotated[int, Field(ge=minimum, le=maximum)]


@cache
def make_nonempty_list_type(item_type: object) -> object:
    """Return the annotation of a list of at least one `item_type`."""
    return Annotated[GenericAlias(list, item_type), Field(min_length=1)]
