"""Timing that excludes the time of other processes on the same core."""

import time


class Stopwatch:
    """Starts when it is created. With `on_gpu`, it measures wall time alone."""

    def __init__(self, on_gpu: bool = False) -> None:
        self._on_gpu = on_gpu
        self._wall_start, self._cpu_start = time.perf_counter(), time.process_time()

    @property
    def elapsed_seconds(self) -> float:
        """The lower of wall time and CPU time. CPU time does not include a GPU's work."""
        wall_seconds = time.perf_counter() - self._wall_start
        cpu_seconds = time.process_time() - self._cpu_start
        return wall_seconds if self._on_gpu else min(wall_seconds, cpu_seconds)
