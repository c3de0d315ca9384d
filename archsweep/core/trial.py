"""The unit of work: one configuration on one task with one seed."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from archsweep.core.builder import Builder
from archsweep.core.examples import Shapes
from archsweep.core.settings import JsonObject
from archsweep.core.task import Task
from archsweep.core.training import Training

_RNG_PURPOSES = ("split", "initialization", "dropout", "shuffle", "fresh", "data", "test")


@dataclass(frozen=True, eq=False)
class Component[S: (Task, Builder, Training)]:
    """A task, builder or training, with its identity."""

    name: str
    """The registered name, or that of the user's class or function."""
    value: S
    settings: JsonObject
    """The settings that the user gave explicitly."""
    key: str
    """A hash of all settings, and of the user's code and data."""
    is_installed: bool = True
    """Whether `name` and `settings` suffice to reconstruct it, without the user's code."""
    code_key: str = ""
    """A hash of what decides, beside the settings, whether compiled code can be shared."""
    data_key: str = ""
    """For a user's task, the hash of the examples that planning drew."""
    files: dict[Path, str] = field(default_factory=dict)
    """The digest of each file that a probe of the user's code read."""


@dataclass(frozen=True, eq=False)
class TrialLabels:
    """The result columns that name a trial. All seeds and folds of a trial share one instance."""

    task: str = ""
    model: str = ""
    architecture: str = ""
    configuration: str = ""
    tuned: str = ""
    """The values of the `tune` axes, such as learning_rate=0.01."""
    structure: str = ""
    axes: JsonObject = field(default_factory=dict)
    """The cell of each axis, by column name."""

    def to_columns(self) -> JsonObject:
        """Return the labels by column name."""
        return {name: value for name, value in vars(self).items() if name != "axes"} | self.axes


@dataclass(frozen=True, eq=False)
class Trial:
    """One configuration on one task setting with one seed."""

    task: Component[Task]
    model: Component[Builder]
    training: Component[Training]
    shapes: Shapes
    example_count: int
    """Examples in the task's data set."""
    seed: int
    fold: int
    labels: TrialLabels = field(default_factory=TrialLabels)
    libraries: str = ""
    """The versions of the libraries that it uses."""
    solo: bool = False
    """Whether it trains alone although it could share a cohort."""
    epoch_limit: int | None = None
    """Successive halving stops it after this many epochs."""
    device: str = ""
    """For the Keras engine, "cpu" or "gpu"."""
    draw_key: str = ""
    """For a user's task, a hash of examples as `fresh` or a curriculum draws them."""
    probe_error: str = ""
    """Why the probe of the user's code failed. Such a trial is not trained."""

    @cached_property
    def key(self) -> str:
        """The hash under which its result is stored."""
        keys = self.task.key, self.model.key, self.training.key, self.draw_key
        options = self.seed, self.fold, self.solo, self.epoch_limit
        text = repr((keys, self.libraries, self.device, options))
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @property
    def is_rebuildable(self) -> bool:
        """Whether names and settings suffice to train it again, without any file of the user's."""
        components = self.task, self.model, self.training
        is_installed = all(component.is_installed for component in components)
        return is_installed and not self.task.value.has_fixed_dataset

    @property
    def epochs(self) -> int:
        """The maximum count of epochs to train."""
        return self.epoch_limit or self.training.value.epochs


def create_rng(purpose: str, seed: int, *indices: int) -> np.random.Generator:
    """Return a generator that depends only on `purpose`, `seed` and `indices`."""
    return np.random.default_rng([_RNG_PURPOSES.index(purpose), seed, *indices])
