"""The values that the store serializes as JSON."""

from dataclasses import dataclass
from typing import NamedTuple

from archsweep.core.metadata import StudyMetadata, TaskMetadata
from archsweep.core.settings import JsonObject
from archsweep.core.trial import Trial


class BaselineReference(NamedTuple):
    """Points from a task label and seed to a row of the store's `baselines` table."""

    task: str
    seed: int
    key: str


@dataclass(frozen=True)
class RunMetadata:
    """The study that a run directory reports on."""

    study: StudyMetadata
    tasks: dict[str, TaskMetadata]
    baselines: list[BaselineReference]
    environment: dict[str, str | int]

    def to_json(self) -> JsonObject:
        """Return the rows of the store's `facts` table."""
        report = self.study.report.model_dump(mode="json")
        return vars(self) | {
            "study": vars(self.study) | {"report": report},
            "tasks": {label: vars(task) for label, task in self.tasks.items()},
        }


@dataclass(frozen=True)
class TrialSpec:
    """The names and explicit settings from which `export` reconstructs a trial."""

    task: tuple[str, JsonObject]
    model: tuple[str, JsonObject]
    training: tuple[str, JsonObject]
    solo: bool
    repeatable: bool
    """`Trial.is_rebuildable`."""
    version: int = 2
    """Release 0.2.0 wrote none, which counts as 1."""

    @classmethod
    def from_json(cls, content: JsonObject) -> TrialSpec:
        """Return the stored spec `content`, with the settings that reproduce its splits."""
        name, settings = content["task"]
        if "version" not in content and name != "table":
            settings = {"data_seed": 0, "allow_overlap": True} | settings
        values: JsonObject = {"version": 1} | content | {"task": (name, settings)}
        return cls(**values)

    @classmethod
    def from_trial(cls, trial: Trial) -> TrialSpec:
        """Return the spec of `trial`."""
        components = trial.task, trial.model, trial.training
        task, model, training = ((one.name, one.settings) for one in components)
        return cls(task, model, training, trial.solo, trial.is_rebuildable)


@dataclass(frozen=True)
class RunRecords:
    """The finished trials of a run, as JSON values. pytest-benchmark's JSON holds the same."""

    metadata: JsonObject
    """`RunMetadata.to_json`, with each baseline's scores in place of the references."""
    rows: list[JsonObject]
    """The result columns of each trial."""
    curves: list[bytes]
    """For each row, (epochs, 2) little-endian float32. Empty if the source has no curves."""
