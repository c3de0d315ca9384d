"""A task's field with `exclude=True` holds data, and several tables get short labels."""

import numpy as np
import pytest
from pydantic import Field

from archsweep import Examples, InputError, RowRoles, Shapes, Task
from archsweep.planning.plan import create_plan
from archsweep.planning.study_file import load_study


class ArrayTask(Task):
    data: dict = Field(exclude=True)

    def shapes(self):
        return Shapes("real", 1)

    def dataset(self):
        return Examples(self.data["x"], self.data["x"])

    def draw(self, rng, count):
        return self.dataset()[:count]

    def roles(self):
        return RowRoles(is_test=np.arange(100) < 40)


def create_data(offset=0):
    return {"x": np.arange(100.0)[:, None] + offset}


def plan_tasks(*tasks, overrides=None):
    return create_plan(load_study({"tasks": tasks, "models": ["dense"]}, overrides))


def test_data_reaches_task_unchanged_and_only_its_key():
    first, second, keys = create_data(), create_data(1), []
    for plan, data in (
        (plan_tasks({"name": ArrayTask, "data": first}), first),
        (plan_tasks(ArrayTask(data=first)), first),
        (plan_tasks(ArrayTask(data=first), overrides={"tasks.ArrayTask.data": second}), second),
    ):
        task, metadata = plan.trials[0].task, plan.tasks["ArrayTask"]
        assert task.value.data["x"] is data["x"]
        assert (task.settings, "data" in metadata.settings) == ({}, False)
        keys.append(task.key)
    assert keys[0] == keys[1] != keys[2]


def test_metadata_follows_roles_and_data_seed():
    tasks = plan_tasks(
        ArrayTask(data=create_data()), "addition", {"name": "cycle", "data_seed": 0}
    ).tasks
    assert [task.shares_dataset for task in tasks.values()] == [True, False, True]
    assert tasks["ArrayTask"].sizes == {"train": 49, "val": 11, "test": 40}


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([{"data": np.full(3, 777)}], "data: Input should be a valid dictionary$"),
        ([{"grid": {"data": [create_data()]}}], "data cannot be under grid or tune"),
        ([{"data": create_data()}, {"data": create_data(1)}], "ArrayTask. Give each a label"),
    ],
)
def test_errors_name_setting_without_its_value(tasks, message):
    with pytest.raises(InputError, match=message):
        plan_tasks(*({"name": ArrayTask} | task for task in tasks))


def test_tables_are_named_by_file_and_target(tmp_path):
    tasks = []
    for seed, name in enumerate("ab"):
        arrays = dict(zip("xyz", np.random.default_rng(seed).normal(size=(3, 60, 1)), strict=True))
        np.savez(path := tmp_path / f"{name}.npz", **arrays)
        tasks.append({"name": "table", "path": path, "target": "y", "features": ["x"]})
    tasks += [
        tasks[1] | {"features": ["z"]},
        {"name": "table", "data": arrays, "target": "z", "features": ["x"]},
    ]
    assert list(plan_tasks(*tasks).tasks) == [
        "table(path=a.npz, target=y)",
        "table(path=b.npz, target=y, features=x)",
        "table(path=b.npz, target=y, features=z)",
        "table(target=z)",
    ]
