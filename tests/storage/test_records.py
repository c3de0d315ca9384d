import pytest

from archsweep.storage.records import TrialSpec


@pytest.mark.parametrize(
    ("name", "settings", "version", "expected"),
    [
        ("cycle", {}, {}, {"data_seed": 0, "allow_overlap": True}),
        ("cycle", {"data_seed": 3}, {}, {"data_seed": 3, "allow_overlap": True}),
        ("table", {}, {}, {}),
        ("cycle", {}, {"version": 2}, {}),
    ],
)
def test_unversioned_spec_gets_published_protocol(name, settings, version, expected):
    content = {"task": [name, settings], "model": ["gru", {}], "training": ["training", {}]}
    spec = TrialSpec.from_json(content | {"solo": False, "repeatable": True} | version)
    assert spec.task == (name, expected)
