"""A builder from a module that the user imported reaches a worker by its name."""

import sys
from importlib import import_module

import pytest

import archsweep

MODULE = """
UNITS = 2

def build(shapes):
    import keras

    hidden, head = keras.layers.Dense(UNITS), keras.layers.Dense(shapes.output_size)
    return keras.Sequential([keras.layers.Flatten(), hidden, head])
"""


@pytest.mark.slow
def test_run_time_change_that_workers_lack_is_rejected(tmp_path, monkeypatch):
    for name in "unchanged_net", "changed_net":
        (tmp_path / f"{name}.py").write_text(MODULE)
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    modules = {name: import_module(name) for name in ("unchanged_net", "changed_net")}
    modules["changed_net"].UNITS = 64
    study = {
        "tasks": [{"name": "addition", "samples": 40}],
        "models": [{"name": module.build, "label": name} for name, module in modules.items()],
        "training": {"epochs": 1},
    }
    trials = archsweep.run(study, workers=1, quiet=True).trials
    assert list(trials["status"]) == ["ok", "failed"]
    assert "imports changed_net from disk" in trials["reason"][1]
