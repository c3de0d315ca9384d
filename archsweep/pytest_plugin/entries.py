"""Divides a study into pytest-benchmark entries."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from archsweep.core.settings import JsonObject
from archsweep.core.trial import Trial
from archsweep.execution.plan_loading import LoadedPlan
from archsweep.execution.probing import Prober

MAX_ENTRIES_PER_TASK = 100
"""A task with more configurations is one entry."""


@dataclass(eq=False)
class Suite:
    """A planned study, and its results in this pytest run."""

    plan: LoadedPlan = field(repr=False)
    name: str
    """The study's name, as a directory name that is unique in this pytest run."""
    out: str | None
    """The marker's output directory."""
    prober: Prober = field(repr=False)
    """It keeps its probes, as an xdist worker trains the entries one by one."""
    rows: list[JsonObject] | None = field(default=None, repr=False)
    """The finished trials. None: training has not started."""


@dataclass(frozen=True, eq=False)
class BenchmarkEntry:
    """One parameter of the `sweep` fixture. pytest-benchmark writes its repr to the JSON."""

    suite: Suite
    task: str
    configuration: str | None
    """None: all configurations of the task."""
    trials: list[Trial] = field(repr=False)

    @property
    def id(self) -> str:
        """A test id that `-k` can select."""
        name = f"{self.task}-{self.configuration or 'grid'}"
        return re.sub(r"[^\w.+-]+", "-", name.replace("=", "")).strip("-")


def create_entries(suite: Suite) -> list[BenchmarkEntry]:
    """Return an entry for each configuration of `suite`, or for each large or halved task."""
    tasks: dict[str, dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for trial in suite.plan.trials:
        tasks[trial.labels.task][trial.labels.configuration].append(trial)
    entries = []
    for task, groups in tasks.items():
        if len(groups) > MAX_ENTRIES_PER_TASK or suite.plan.study.search.halving:
            trials = [trial for group in groups.values() for trial in group]
            entries.append(BenchmarkEntry(suite, task, None, trials))
        else:
            entries += [BenchmarkEntry(suite, task, name, group) for name, group in groups.items()]
    return entries
