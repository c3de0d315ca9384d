from pathlib import Path

from archsweep.storage.migrations import migrate_tasks
from archsweep.storage.results_reader import read_results


def test_seeds_of_legacy_runs_share_dataset():
    (results,) = read_results(Path(__file__).parents[1] / "fixtures" / "format-1").values()
    assert {task.shares_dataset for task in results.tasks.values()} == {True}


def test_stored_independence_is_kept():
    task = {"rank_by": "f1", "list_values": {}, "shares_dataset": False}
    assert migrate_tasks({"t": task}, [])["t"]["shares_dataset"] is False
