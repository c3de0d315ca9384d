"""The contract of a task."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from archsweep.core.examples import Array, Examples, RowRoles, Scaling, Shapes
from archsweep.core.settings import Settings
from archsweep.utils.errors import InputError


class Task(Settings):
    """A source of examples. Subclasses add settings, and define `shapes` and `draw`."""

    samples: PositiveInt = 10_000
    """Examples in a data set."""
    split: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.7, 0.15, 0.15)
    """Fractions of training, validation and test data."""
    folds: int | None = Field(None, ge=3, le=100)
    """Cross-validate: each seed trains once a fold, tests on it and validates on the next."""
    data_seed: int | None = Field(None, ge=0)
    """Seed of one data set for all seeds. By default, each seed draws its own."""
    allow_overlap: bool = False
    """Split by row, so that a test input may also be trained on, as in the published studies."""
    test_lengths: tuple[PositiveInt, ...] = ()
    """Also score fresh inputs of exactly these lengths, as the splits length=N."""
    tests: dict[str, dict[str, object]] = Field(default_factory=dict)
    """More test splits: a name, and the settings that differ from the task's own."""
    test_samples: PositiveInt = 500
    """Examples in each split of `test_lengths` and `tests`."""
    breakdown: tuple[str, ...] = ()
    """Fields of the examples to break the test scores down by."""

    @field_validator("split")
    @classmethod
    def _check_split_sum(cls, split: tuple[float, ...]) -> tuple[float, ...]:
        if abs(sum(split) - 1) > 1e-6:
            raise ValueError(f"the fractions must sum to 1, not {sum(split):g}")
        return split

    @model_validator(mode="after")
    def _fix_data_seed(self) -> Self:
        if self.has_fixed_dataset and self.data_seed is None:
            vars(self)["data_seed"] = 0  # all seeds share it, and `dataset` may read this
        return self

    @abstractmethod
    def shapes(self) -> Shapes:
        """Describe the inputs and targets."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> Examples:
        """Draw `count` examples, padded to `shapes().length`, with no randomness but `rng`."""

    def dataset(self) -> Examples:
        """Return all the examples that are split into training, validation and test data."""
        return self.draw(np.random.default_rng(self.data_seed or 0), self.samples)

    @property
    def has_fixed_dataset(self) -> bool:
        """Whether the task overrides `dataset`, and so cannot draw new examples."""
        return type(self).dataset is not Task.dataset

    @property
    def is_built_in(self) -> bool:
        """Whether its class ships with archsweep, whose tests validate its examples."""
        return type(self).__module__.startswith("archsweep_tasks.")

    def sized(self, shortest: int, longest: int) -> Self:
        """Return a copy with input lengths from `shortest` to `longest`, both included."""
        raise InputError(f"{type(self).__name__} has no length to vary")

    def get_fold_count(self) -> int | None:
        """Return the count of cross-validation folds. None: one split, sized by `split`."""
        return self.folds

    def roles(self) -> RowRoles:
        """Return the groups, times or fixed test rows of `dataset`, which a split respects."""
        return RowRoles()

    def baselines(self, examples: Examples) -> dict[str, Array]:
        """Return the predictions of named rules on `examples`, shaped as the targets."""
        return {}

    def ceiling(self, examples: Examples) -> Array | None:
        """Return optimal predictions on `examples` (for labels, probabilities), if known."""
        return None

    def scaling(self, train: Examples) -> Scaling | None:
        """Fit a scaling on the training split `train`, if the data needs one."""
        return None

    def digest(self) -> str:
        """Return a hash of any data from outside the code and the settings, such as a file."""
        return ""

    def note(self) -> str:
        """Return a note for this task's leaderboard."""
        return ""

    def describe(self, example: Examples) -> dict[str, object]:
        """Return the natural fields of `example` (a batch of one), for `archsweep sample`."""
        return {name: values.tolist()[0] for name, values in example.fields.items()}

    def memory(self) -> dict[str, Any]:
        """Return the state beyond the settings that `encode` and `decode` need, as JSON values."""
        return {}

    def recall(self, memory: Mapping[str, Any]) -> None:
        """Restore the state `memory`, so that `archsweep predict` works without the data."""

    def encode(self, record: Mapping[str, Any]) -> Array:
        """Convert `record`, one line of `archsweep predict`, to one unpadded input."""
        return np.asarray(record["input"], dtype=float)

    def decode(self, record: Mapping[str, Any], prediction: Array) -> object:
        """Convert `prediction`, shaped as one target, to a JSON value for `record`."""
        return prediction.tolist()
