"""The `[report]` table of a study file: the options of verdicts, and the claims to evaluate."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from archsweep.core.settings import Settings

type Value = bool | int | float | str
type Selector = dict[str, Value | list[Value | list[int]]]
"""Columns of the trials, each with the value or values to keep. Empty keeps everything."""


class _Claim(Settings):
    text: str
    """The claim, in words."""
    published: str = ""
    """The figure that was published for it, in words."""
    task: str | None = None
    """A task's label or name. Without it, the claim is evaluated on each task."""
    metric: str | None = None
    """By default the one that the task is ranked by."""
    split: str = "test"
    """test, val, train, or a further split such as length=100."""
    of: Selector = Field(default_factory=dict)
    """The configurations that the claim is about."""


class _ScoreClaim(_Claim):
    pick: Literal["all", "best"] = "all"
    """Average the selected configurations, or take the best of them on validation data."""
    seeds: Literal["mean", "best"] = "mean"
    """The mean over seeds, or only the seed with the best validation score."""


class Beats(_ScoreClaim):
    """`of` scores better than `than`."""

    kind: Literal["beats"]
    than: Selector | Literal["rest", "baselines"] = "rest"
    margin: NonNegativeFloat = 0
    """By more than this."""
    at_equal: str | None = None
    """A numeric column, such as parameters, whose effect is regressed out first."""

    @model_validator(mode="after")
    def _check_at_equal(self) -> Self:
        if self.at_equal and (self.than == "baselines" or "best" in (self.pick, self.seeds)):
            raise ValueError('at_equal cannot be combined with "baselines" or "best"')
        return self


class Reaches(_ScoreClaim):
    """The score is at least as good as `value`."""

    kind: Literal["reaches"]
    value: float


class Near(_ScoreClaim):
    """The score is within `margin` of `value`."""

    kind: Literal["near"]
    value: float
    margin: PositiveFloat


class Same(_Claim):
    """All the selected configurations are within `margin` of each other."""

    kind: Literal["same"]
    margin: PositiveFloat


class Best(_Claim):
    """`of` holds the best configuration of `among`."""

    kind: Literal["best"]
    among: Selector = Field(default_factory=dict)
    margin: NonNegativeFloat = 0
    """Or one that no other beats by more than this."""


class VariesMore(_Claim):
    """`of` varies more from seed to seed than `than`."""

    kind: Literal["varies_more"]
    than: Selector | Literal["rest"] = "rest"


class Correlates(_Claim):
    """Over the configurations, the correlation of `column` with the metric is within bounds."""

    kind: Literal["correlates"]
    column: str
    above: float = Field(-1, ge=-1, le=1)
    below: float = Field(1, ge=-1, le=1)

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if not 0 < self.below - self.above < 2:
            raise ValueError("give `above`, `below`, or both with above < below")
        return self


class Peaks(_Claim):
    """A curve fitted along the axis `column` is best within `margin` of `value`."""

    kind: Literal["peaks"]
    column: str
    fit: Literal["quadratic", "cubic"] = "quadratic"
    value: float
    margin: PositiveFloat


Claim = Annotated[
    Beats | Reaches | Near | Same | Best | VariesMore | Correlates | Peaks,
    Field(discriminator="kind"),
]


class ReportSettings(Settings):
    """How a study's results are evaluated and displayed. Nothing here changes a trial."""

    reference: str | None = None
    """The configuration that the others are compared with. By default, the best."""
    margin: PositiveFloat | None = None
    """The largest difference that counts as the same. Without it, nothing is called the same."""
    correction: Literal["bonferroni", "holm"] = "bonferroni"
    """The correction of Dunn's test."""
    top: PositiveInt = 50
    """Rows listed in a leaderboard."""
    source: str = ""
    """Credit for the published figures."""
    claims: tuple[Claim, ...] = ()
    """Statements to evaluate from the results."""
