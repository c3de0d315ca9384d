import subprocess
import sys
from importlib.metadata import distribution

import pytest

from archsweep.testing import check_task

ENTRY_POINTS = distribution("archsweep").entry_points.select(group="archsweep.tasks")


@pytest.mark.parametrize("entry_point", ENTRY_POINTS, ids=lambda entry_point: entry_point.name)
def test_built_in_task_satisfies_contract(entry_point, tmp_path):
    settings = {"samples": 100}
    if entry_point.name == "table":
        path = tmp_path / "data.csv"
        rows = [f"{index}.5,{'ab'[index % 2]},{index % 3}\n" for index in range(30)]
        path.write_text("x,hue,y\n" + "".join(rows))
        settings = {"path": path, "target": "y"}
    task_class = entry_point.load()
    check_task(task_class(**settings))
    assert task_class.__doc__.strip()
    assert "\n" not in task_class.__doc__


def test_importing_tasks_does_not_import_pandas_scipy_or_keras():
    modules = ", ".join(entry_point.module for entry_point in ENTRY_POINTS)
    code = f"import sys, {modules}; print(*{{'pandas', 'scipy', 'keras'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
