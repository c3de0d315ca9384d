"""What reports need to know of a study and its tasks. A run directory stores it as JSON."""

from dataclasses import dataclass, field
from enum import StrEnum

from archsweep.core.examples import Kind
from archsweep.core.metrics import Direction, Metric, get_metric, strip_split_prefix
from archsweep.core.report_settings import ReportSettings
from archsweep.core.scoring import Scores
from archsweep.core.settings import JsonObject

type ListValues = dict[str, dict[str, list[int]]]
"""By axis column, then by cell: the list that the cell stands for, as "24-28" for [24, 28]."""


@dataclass(frozen=True)
class StudyMetadata:
    """The study as it was last planned."""

    name: str
    description: str = ""
    planned: int = 0
    """The count of planned trials."""
    seeds: tuple[int, ...] = ()
    report: ReportSettings = field(default_factory=ReportSettings)


@dataclass
class TaskMetadata:
    """One task of a study, at one point of its grid."""

    name: str
    """The registered name, or that of the user's class."""
    kind: Kind
    rank_by: str
    outputs: int = 0
    """`Shapes.output_size`."""
    settings: JsonObject = field(default_factory=dict)
    axes: list[str] = field(default_factory=list)
    """The result columns of the `grid` axes."""
    tuned: list[str] = field(default_factory=list)
    """The result columns of the `tune` axes."""
    note: str = ""
    sizes: dict[str, int] = field(default_factory=dict)
    """Examples in the train, val and test splits."""
    list_values: ListValues = field(default_factory=dict)
    """The values of the axes that are lists of integers, such as `hidden`."""
    directions: dict[str, Direction] = field(default_factory=dict)
    """The directions of the custom metrics, by name. They take precedence over the registry."""
    data_key: str = ""
    """`Task.digest`: a hash of the task's data files, or "" if it declares none."""
    shares_dataset: bool = False
    """Whether all seeds split one data set, as for a table or an explicit `data_seed`."""

    def get_metric(self, column: str) -> Metric:
        """Return the metric of this task's result column `column`, such as val_f1.

        Raises:
            InputError: Its direction is unknown.
        """
        direction = self.directions.get(column) or self.directions.get(strip_split_prefix(column))
        return get_metric(column, direction and Direction(direction))

    @property
    def ranking_metric(self) -> Metric:
        return self.get_metric(self.rank_by)


class BaselineRole(StrEnum):
    """Whether a reference score is a lower or an upper bound for a useful model."""

    BASELINE = "baseline"
    CEILING = "ceiling"


@dataclass(frozen=True)
class BaselineScores:
    """The scores of one baseline on one split."""

    name: str
    role: BaselineRole
    split: str
    scores: Scores
