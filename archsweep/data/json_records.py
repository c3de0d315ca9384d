"""Read JSON objects from a file."""

import json
import sys
from pathlib import Path

from archsweep.core.settings import Json, JsonObject
from archsweep.utils.errors import InputError
from archsweep.utils.limits import MAX_LENGTH
from archsweep.utils.text import read_text

_DECODER = json.JSONDecoder(strict=False)  # allows a literal tab in a string


def read_json_records(path: Path) -> list[tuple[int, JsonObject]]:
    """Read `path` as JSON Lines, one array of objects, or one object of several lines.

    Returns:
        Each record with its line number or, in an array, its position from 1.
    """
    # The arithmetic tasks have operands of thousands of digits. The limit stays raised, so that
    # callers can print the records too.
    sys.set_int_max_str_digits(MAX_LENGTH)
    text = read_text(path)
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        return []
    if all(line.lstrip().startswith("{") for _, line in lines[:2]):
        records = [(number, _parse_json(line, path, number)) for number, line in lines]
    elif isinstance(document := _parse_json(text, path, 1), list):
        records = list(enumerate(document, 1))
    else:
        records = [(lines[0][0], document)]
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(f"{path}, line {number}: expected a JSON object, not {record!r:.40}")
    return records


def _parse_json(text: str, path: Path, first_line_number: int) -> Json:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        line_number, cause = first_line_number + error.lineno - 1, error.msg
    except ValueError:
        line_number, cause = first_line_number, f"an integer has over {MAX_LENGTH:,} digits"
    except RecursionError:
        line_number, cause = first_line_number, "the nesting is too deep"
    raise InputError(f"{path}, line {line_number}: not valid JSON: {cause}")
