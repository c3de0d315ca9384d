"""Reports the progress of a run on standard error."""

import sys
import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from archsweep.utils.console import print_status

_LOG_INTERVAL_SECONDS = 20


class ProgressReporter:
    """Shows a progress bar on a terminal, and otherwise logs a line at intervals.

    Args:
        costs: The estimated cost of each trial to train, by key.
        quiet: Whether to show nothing.
    """

    def __init__(self, costs: dict[str, float], quiet: bool) -> None:
        self._costs, self._finished_count = costs, 0
        self._start_time = self._log_time = time.monotonic()
        self._end_time: float | None = None
        is_shown = bool(costs) and not quiet
        self._is_logged = is_shown and not sys.stderr.isatty()
        self._bar = Progress(
            BarColumn(24),
            TextColumn("{task.description}"),
            console=Console(stderr=True),
            auto_refresh=False,
            disable=not is_shown or self._is_logged,
        )
        self._task_id = self._bar.add_task("", total=sum(costs.values()))

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance(self, keys: Iterable[str]) -> None:
        """Count the trials `keys` as finished, and refresh the display."""
        now, (task,) = time.monotonic(), self._bar.tasks
        elapsed = now - self._start_time
        for key in keys:
            self._finished_count += 1
            self._bar.advance(self._task_id, self._costs[key])
            self._end_time = self._start_time + elapsed * (task.total or 0) / task.completed
        line = f"{self._finished_count:,} of {len(self._costs):,} trials"
        line += f" in {timedelta(seconds=round(elapsed))}"
        is_finished = self._finished_count == len(self._costs)
        if self._end_time is not None and not is_finished:
            line += f", about {timedelta(seconds=round(max(self._end_time - now, 1)))} left"
        self._bar.update(self._task_id, description=line, refresh=True)
        if self._is_logged and (is_finished or now - self._log_time > _LOG_INTERVAL_SECONDS):
            self._log_time, self._is_logged = now, not is_finished  # baselines may still run
            print_status(line)
