"""Contract tests that plugin authors can run on their tasks and builders."""

from archsweep.testing.builders import check_builder
from archsweep.testing.tasks import check_task

__all__ = ["check_builder", "check_task"]
