"""A grid of settings. Its points are counted and indexed without being enumerated."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import prod

from pydantic import Field, PositiveInt

from archsweep.core.settings import Json, Settings, validate_settings
from archsweep.utils.error_context import error_context
from archsweep.utils.errors import InputError, resolve_name
from archsweep.utils.limits import MAX_TRIALS, check_limit

_MAX_DEPTH = 100


class WidthSequences(Settings):
    """An axis of every sequence of `widths`, at each of `depths`."""

    depths: tuple[PositiveInt, ...] = Field(min_length=1)
    widths: tuple[PositiveInt, ...] = Field(min_length=1)

    def count_values(self) -> int:
        """Return the count of sequences, which may be too large for `len`."""
        check_limit("depths", max(self.depths), _MAX_DEPTH)
        return sum(len(self.widths) ** depth for depth in self.depths)

    def __getitem__(self, index: int) -> list[int]:
        base = len(self.widths)
        for depth in self.depths:
            if index < base**depth:
                return [self.widths[index // base**digit % base] for digit in range(depth)][::-1]
            index -= base**depth
        raise IndexError(index)


type Axis = list[object] | WidthSequences


@dataclass(frozen=True)
class Grid:
    """Fixed settings, and the Cartesian product of `axes`."""

    fixed: dict[str, object] = field(default_factory=dict)
    axes: dict[str, Axis] = field(default_factory=dict)
    tuned: frozenset[str] = frozenset()
    """The names of the axes under `tune`."""

    @classmethod
    def parse(cls, table: Mapping[str, object], setting_names: Iterable[str]) -> Grid:
        """Parse `table`, whose keys are `setting_names`, "grid" or "tune"."""
        setting_names = list(setting_names)
        fixed: dict[str, object] = {}
        axes: dict[str, Axis] = {}
        tuned = set()
        for table_key, value in table.items():
            section = resolve_name(table_key, [*setting_names, "grid", "tune"], "setting")
            is_axis = section in ("grid", "tune")
            items = value if is_axis else {section: value}
            if not isinstance(items, Mapping):
                raise InputError(f"{section} must be a table, such as {section}.units = [32, 64]")
            for key, item in items.items():
                name = resolve_name(key, setting_names, f"setting under {section}")
                if name in fixed or name in axes:
                    raise InputError(f"{name} is given twice, as a value or under grid or tune")
                if is_axis:
                    axes[name] = _parse_axis(f"{section}.{name}", item)
                else:
                    fixed[name] = item
                if section == "tune":
                    tuned.add(name)
        return cls(fixed, axes, frozenset(tuned))

    @property
    def keys(self) -> set[str]:
        return {*self.fixed, *self.axes}

    @property
    def untuned_axes(self) -> list[str]:
        """The names of the axes under `grid`."""
        return [name for name in self.axes if name not in self.tuned]

    def drop_keys(self, keys: set[str]) -> Grid:
        """Return this grid without the settings `keys`."""
        return Grid(
            {key: value for key, value in self.fixed.items() if key not in keys},
            {key: axis for key, axis in self.axes.items() if key not in keys},
            self.tuned - keys,
        )

    def __or__(self, other: Grid) -> Grid:
        """Return the union of both grids. `other` has precedence."""
        rest = self.drop_keys(other.keys)
        return Grid(rest.fixed | other.fixed, rest.axes | other.axes, rest.tuned | other.tuned)

    def count_points(self) -> int:
        """Return the product of the axes' lengths."""
        return prod(map(_count_values, self.axes.values()))

    def get_point(self, index: int) -> dict[str, object]:
        """Return all settings of the point `index`. The last axis varies fastest."""
        values = {}
        for name, axis in reversed(self.axes.items()):
            index, value_index = divmod(index, _count_values(axis))
            values[name] = axis[value_index]
        return dict(reversed(values.items())) | self.fixed


def normalize_value(value: object) -> Json:
    """Convert tuples, ranges and NumPy values in `value` to the types that a TOML file yields."""
    if isinstance(value, Mapping):
        return {str(key): normalize_value(item) for key, item in value.items()}
    if isinstance(value, range):
        check_limit("the length of a range", len(value), MAX_TRIALS)
    if isinstance(value, list | tuple | range):
        return [normalize_value(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _count_values(axis: Axis) -> int:
    return axis.count_values() if isinstance(axis, WidthSequences) else len(axis)


def _parse_axis(key: str, values: object) -> Axis:
    if isinstance(values, Mapping):
        with error_context(key):
            sequences = validate_settings(WidthSequences, values)
        return WidthSequences(**{name: tuple(dict.fromkeys(items)) for name, items in sequences})
    if not isinstance(values, list) or not values:
        raise InputError(f"{key} must be a list of one or more values, not {values!r}")
    return values
