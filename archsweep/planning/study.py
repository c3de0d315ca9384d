"""A parsed study."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field, NonNegativeInt, PositiveInt

from archsweep.core.report_settings import ReportSettings
from archsweep.core.settings import JsonObject, Settings
from archsweep.planning.grid import Grid
from archsweep.planning.plugins import Plugin
from archsweep.utils import limits
from archsweep.utils.errors import InputError

SECTIONS = (
    *("name", "description", "seeds", "rank_by"),
    *("tasks", "models", "training", "search", "report"),
)


class Search(Settings):
    """Options that train only part of the grid."""

    max_parameters: PositiveInt | None = None
    """Skip the models that have more parameters."""
    exclude: tuple[JsonObject, ...] = ()
    """Skip the configurations that match all the settings of one of these tables."""
    sample: PositiveInt | None = None
    """Train only this many configurations of each task, drawn at random."""
    sample_seed: NonNegativeInt = 0
    """Seed of that draw."""
    halving: tuple[PositiveInt, ...] = ()
    """Successive halving: after each of these epochs, only the best configurations continue."""
    keep: float = Field(0.2, gt=0, lt=1)
    """The fraction that continues."""


@dataclass(frozen=True)
class Entry:
    """One [[tasks]] or [[models]] table."""

    location: str
    """Its name in error messages."""
    plugin: Plugin
    label: str | None
    grid: Grid
    training: Grid
    tasks: tuple[str, ...] | None = None
    """For a model: the only tasks that it runs on."""
    opaque_settings: dict[str, object] = field(default_factory=dict, repr=False, compare=False)
    """For a task: its values of `Plugin.opaque_names`, which `grid` does not have."""

    def __post_init__(self) -> None:
        if names := self.plugin.opaque_names.intersection(self.grid.axes):
            raise InputError(
                f"{min(names)} cannot be under grid or tune. Write one entry for each value, with "
                "a label"
            )

    @property
    def names(self) -> set[str]:
        """The lower-case names by which `--set` and `tasks` select it."""
        return {name.lower() for name in (self.plugin.name, self.label) if name}


@dataclass(frozen=True)
class Study:
    """The content of a study file. docs/studies.md describes each section."""

    location: str
    """Its name in error messages."""
    directory: Path
    """The base of its relative paths."""
    name: str
    description: str
    seeds: tuple[int, ...]
    rank_by: str | None
    tasks: list[Entry]
    models: list[Entry]
    training: Grid
    search: Search
    report: ReportSettings

    def list_grids(self) -> list[tuple[str, Grid]]:
        """Return every grid, with its owner: model, training or task."""
        grids = [("model", entry.grid) for entry in self.models]
        grids += [("training", entry.training) for entry in (*self.tasks, *self.models)]
        return [*grids, ("training", self.training), *(("task", one.grid) for one in self.tasks)]


def parse_seeds(seeds: object) -> tuple[int, ...]:
    """Return the distinct seeds that `seeds`, a count or a list, stands for."""
    seeds = int(seeds) if isinstance(seeds, str) and seeds.isdecimal() else seeds
    if type(seeds) is int and seeds > 0:
        limits.check_limit("seeds", seeds, limits.MAX_TRIALS)
        return tuple(range(seeds))
    if isinstance(seeds, list) and seeds and all(map(_is_valid_seed, seeds)):
        return tuple(dict.fromkeys(seeds))
    raise InputError(
        f"seeds must be a positive count or a list of non-negative integers, not {seeds!r}"
    )


def _is_valid_seed(seed: object) -> bool:
    return type(seed) is int and 0 <= seed < 2**63
