"""Completes the metadata that earlier releases stored. The stored data is never modified."""

import re

from archsweep.core.metadata import ListValues
from archsweep.core.metrics import Direction, find_metric
from archsweep.core.settings import JsonObject

_INTEGER_LIST = re.compile(r"\d+(-\d+)*")


def migrate_tasks(tasks: dict[str, JsonObject], rows: list[JsonObject]) -> dict[str, JsonObject]:
    """Return the stored `tasks` with all fields of `TaskMetadata`, given their trials' `rows`."""
    # In release 0.2.0, all seeds of every task split one data set.
    tasks = {
        label: {"directions": _infer_directions(task), "shares_dataset": True} | task
        for label, task in tasks.items()
    }
    if all("list_values" in task for task in tasks.values()):
        return tasks
    columns = {column for task in tasks.values() for column in (*task["axes"], *task["tuned"])}
    list_values = _parse_list_values(columns, rows)
    return {label: {"list_values": list_values} | task for label, task in tasks.items()}


def _infer_directions(task: JsonObject) -> dict[str, Direction]:
    """Release 0.2.0 stored no direction. It derived that of `rank_by` from the name's suffix."""
    name = task["rank_by"]
    if find_metric(name):
        return {}
    is_error = name.endswith(("error", "loss", "crossentropy"))
    return {name: Direction.MINIMIZE if is_error else Direction.MAXIMIZE}


def _parse_list_values(columns: set[str], rows: list[JsonObject]) -> ListValues:
    """Release 0.2.0 stored only the cell of a list-valued axis, such as "24-28"."""
    list_values: ListValues = {}
    for column in columns:
        for cell in {row.get(column) for row in rows}:
            if isinstance(cell, str) and _INTEGER_LIST.fullmatch(cell):
                list_values.setdefault(column, {})[cell] = list(map(int, cell.split("-")))
        if column in list_values:
            list_values[column]["none"] = []
    return list_values
