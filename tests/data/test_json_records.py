import json
import subprocess
import sys

import pytest

from archsweep.data.json_records import read_json_records
from archsweep.utils.errors import InputError

FIRST, SECOND = {"a": [{"b": 1}]}, {"a": "x\u2028y"}


@pytest.fixture
def read_records(tmp_path):
    def read(text):
        (tmp_path / "r.jsonl").write_text(text, "utf-8")
        return read_json_records(tmp_path / "r.jsonl")

    return read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('\n{"a": [{"b": 1}]}\n \n{"a": "x\u2028y"}\n', [(2, FIRST), (4, SECOND)]),
        (json.dumps([FIRST, SECOND]), [(1, FIRST), (2, SECOND)]),
        (json.dumps([FIRST, SECOND], indent=2), [(1, FIRST), (2, SECOND)]),
        ("\n" + json.dumps(FIRST, indent=2), [(2, FIRST)]),
        ("\n", []),
    ],
)
def test_records_have_their_line_number_or_position(read_records, text, expected):
    assert read_records(text) == expected


def test_long_integer_is_exact(read_records):
    assert read_records(f'{{"a": {"9" * 6000}}}') == [(1, {"a": 10**6000 - 1})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1\n{"a": 2}', "line 1: not valid JSON"),
        ('{"a": 1}\n# comment\n{"a": 2}', "line 2: not valid JSON"),
        ('[\n{"a": 1},\n{"a": }\n]', "line 3: not valid JSON"),
        ('{"a": 1}\n{"a": 2}\n3', "line 3: expected a JSON object"),
        pytest.param('\n{"a": ' + "9" * 100_001 + "}", "line 2: .* 100,000 digits", id="digits"),
        pytest.param("[" * 1_000_000, "line 1: not valid JSON", id="nesting"),
    ],
)
def test_invalid_record_is_rejected_by_line(read_records, text, message):
    with pytest.raises(InputError, match=rf"r\.jsonl, {message}"):
        read_records(text)


def test_import_does_not_load_pandas():
    code = "import sys, archsweep.data.json_records; print('pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
