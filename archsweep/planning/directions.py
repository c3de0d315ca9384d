"""Determines whether each custom metric of a study is minimized or maximized."""

from collections.abc import Iterable, Mapping

from archsweep.core.metadata import TaskMetadata
from archsweep.core.metrics import STANDARD_METRICS, Direction, find_metric, get_column_name
from archsweep.core.training import Training
from archsweep.utils.errors import InputError


def assign_directions(
    tasks: Mapping[str, TaskMetadata], trainings: Mapping[str, Iterable[Training]]
) -> None:
    """Fill the `directions` of each task, and require one for its ranking metric.

    Args:
        tasks: The tasks of a study, by label.
        trainings: The trainings of each task, by its label.
    """
    given: dict[str, Direction] = {}
    for training in (training for group in trainings.values() for training in group):
        for name, direction in training.metric_directions.items():
            if given.setdefault(name, direction) != direction:
                raise InputError(f"metrics: {name} has both directions, minimize and maximize")
    for label, task in tasks.items():
        references: dict[str, str] = {}
        for training in trainings[label]:
            references |= training.metric_references
            for definition in training.metrics:
                name = get_column_name(definition)
                metric = find_metric(name) or find_metric(type(definition).__name__)
                if known := given.get(name, metric.direction if metric else None):
                    task.directions[name] = known
        if task.rank_by not in STANDARD_METRICS and task.rank_by not in task.directions:
            raise InputError(
                f"rank_by: the direction of {task.rank_by} is unknown. Under [training], write "
                f'metrics = [{{ name = "{references[task.rank_by]}", direction = "minimize" }}], '
                'or "maximize" if higher is better'
            )
