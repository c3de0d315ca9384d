import pytest

from archsweep import InputError
from archsweep_tasks.formal_languages.missing_duplicate import MissingDuplicate
from archsweep_tasks.formal_languages.modular_arithmetic import ModularArithmetic
from archsweep_tasks.formal_languages.parity import Parity


def test_invalid_length_is_rounded_up():
    assert ModularArithmetic().sized(100, 100).shapes().length == 101
    assert MissingDuplicate().sized(41, 41).shapes().length == 42


def test_min_length_above_max_length_is_rejected():
    with pytest.raises(ValueError, match="min_length = 41 is above max_length = 40"):
        Parity(min_length=41)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({}, "no 'string'"),
        ({"string": ""}, "at least one"),
        ({"string": 101}, "valid string"),
        ({"string": "012"}, "'2' is not one of"),
    ],
)
def test_encode_rejects_invalid_string(record, message):
    with pytest.raises(InputError, match=message):
        Parity().encode(record)
