"""The metric registry: the name, direction and bounds of every score."""

import re
from dataclasses import dataclass
from enum import StrEnum
from math import inf

from archsweep.core.examples import Shapes
from archsweep.utils.errors import InputError


class Direction(StrEnum):
    """Whether lower or higher values of a metric are better."""

    MINIMIZE = "minimize"
    MAXIMIZE = "maximize"


@dataclass(frozen=True)
class Metric:
    """A score that trials can be ranked by."""

    name: str
    """Its column in the results, without a `val_` or `train_` prefix."""
    direction: Direction
    bounds: tuple[float, float] = (-inf, inf)
    """The lowest and the highest possible value."""
    abbreviation: str = ""
    """Its name in reports, if that differs from `name`."""

    @property
    def title(self) -> str:
        """Its name in reports."""
        return self.abbreviation or self.name

    @property
    def lower_is_better(self) -> bool:
        return self.direction is Direction.MINIMIZE

    @property
    def direction_text(self) -> str:
        """Its direction in reports."""
        return f"{'lower' if self.lower_is_better else 'higher'} is better"

    @property
    def is_fraction(self) -> bool:
        """Whether it ranges from 0 (worst) to 1 (best)."""
        return self.bounds == (0, 1) and not self.lower_is_better

    def get_bounds(self, minimum: float, maximum: float) -> tuple[float, float]:
        """Return `bounds`, without one that the observed `minimum` or `maximum` exceeds.

        An accuracy in percent, for example, has no known upper bound.
        """
        low, high = self.bounds
        return -inf if minimum < low else low, inf if maximum > high else high

    def to_error[T: float](self, value: T) -> T:
        """Return `value` (a number, array or Series), negated if higher is better."""
        return value if self.lower_is_better else -value  # type: ignore[return-value]


STANDARD_METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", Direction.MAXIMIZE, (0, 1)),
        Metric("precision", Direction.MAXIMIZE, (0, 1)),
        Metric("recall", Direction.MAXIMIZE, (0, 1)),
        Metric("f1", Direction.MAXIMIZE, (0, 1), "F1"),
        Metric("mse", Direction.MINIMIZE, (0, inf), "MSE"),
        Metric("exact_match", Direction.MAXIMIZE, (0, 1), "exact match"),
        Metric("mae", Direction.MINIMIZE, (0, inf), "MAE"),
        Metric("r2", Direction.MAXIMIZE, (-inf, 1), "R²"),
        Metric("loss", Direction.MINIMIZE),
    )
}
CONFUSION_COUNTS = ("tp", "fp", "fn", "tn")
"""Recorded beside the metrics of binary targets."""
_REGRESSION_METRICS = ("mse", "mae", "r2", "loss")
_CLASSIFICATION_METRICS = ("accuracy", "precision", "recall", "f1", "mse", "exact_match", "loss")

# Patterns for a name in lowercase, without its separators and qualifiers.
_KNOWN_NAMES = {
    (
        r".*accuracy|(top\d+|balanced)?acc|exactmatch|f1|f2|fbeta|fmeasure|(average)?precision|recall|sensitivity"
        r"|specificity|(precision|recall|sensitivity|specificity)at(precision|recall|sensitivity"
        r"|specificity)|(roc|pr)?auc(roc|pr)?(ovr|ovo)?|auroc|auprc|(binary|onehot)?(mean|m)?iou"
        r"|jaccard|dice(coef|coefficient|score)|ndcg|mrr|bleu|rouge[12l]?|successrate"
    ): (Direction.MAXIMIZE, (0, 1)),
    (
        r"(pearson|spearman|concordance|matthews)(r|corr|corrcoef|correlation)?|correlation|mcc"
        r"|(cohens?)?kappa|cosinesimilarity|ssim"
    ): (Direction.MAXIMIZE, (-1, 1)),
    r"r2|rsquared|explainedvariance": (Direction.MAXIMIZE, (-inf, 1)),
    r"tp|tn|true(positive|negative)s|throughput": (Direction.MAXIMIZE, (0, inf)),
    r"loglikelihood|elbo|reward|psnr": (Direction.MAXIMIZE, (-inf, inf)),
    r"brier|ece|fpr|fnr": (Direction.MINIMIZE, (0, 1)),
    (
        r"n?r?msl?e|mae|s?mape|mase|.*error(s|rate)?|(top\d+)?err|wer|cer|.*crossentropy|b?ce|cce|logloss"
        r"|kld?|kldiv(ergence)?|(categorical|squared)?hinge|huber|logcosh|ctc|circle|.*deviance"
        r"|perplexity|ppl|bpc|bpb|fp|fn|false(positive|negative)s|.*seconds|.*latency|duration"
        r"|(fit|score|run|wall|elapsed|inference|compile)?time|parameters|flops|deadoutputs"
    ): (Direction.MINIMIZE, (0, inf)),
    r".*loss|nll|negativeloglikelihood|poisson|cost": (Direction.MINIMIZE, (-inf, inf)),
}
_QUALIFIER = (
    r"(val|valid|validation|test|train|training|eval|dev|cv|split\d+|metrics?|epoch|best|final"
    r"|last|total|mean|avg|median|macro|micro|weighted)"
)
_QUALIFIED_NAME = re.compile(
    rf"({_QUALIFIER} )*(?P<negation>neg )?(?P<name>.+?)"
    rf"( ({_QUALIFIER}|(?<!dice )score|(at |top ?)?\d+|percent|pct|ms|s|sec))*"
)
_MODIFIER = re.compile(
    r"\b(inv|inverse|inverted|reciprocal|neg|negated|negative(?! log ?likelihood)|minus|complement"
    r"|delta|diff|difference|change|drop|gain|gap|improvement|reduction|reduced|decrease|saved"
    r"|rank|std|sd|per|to|over|no|non|not|without|^1|inaccuracy|acc(uracy)?(?= )"
    r"|(neg|inv|inverse)(loss|error|accuracy))\b"
)
"""A word that can invert or remove the direction of the name that it is part of."""


def strip_split_prefix(column: str) -> str:
    """Return `column` without its `val_` or `train_` prefix."""
    return column.removeprefix("val_").removeprefix("train_")


def find_metric(name: str) -> Metric | None:
    """Return the metric called `name`, or None if its direction is unknown.

    `name` may be in any spelling and have qualifiers, as in valLoss, test/acc and f1_macro.
    scikit-learn's prefix `neg_` inverts the direction.
    """
    base_name = strip_split_prefix(name)
    if base_name in STANDARD_METRICS:
        return STANDARD_METRICS[base_name]
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name).lower())
    match = _QUALIFIED_NAME.fullmatch(" ".join(words))
    if not match or _MODIFIER.search(match["name"]) or name.startswith("-"):
        return None
    for pattern, (direction, (low, high)) in _KNOWN_NAMES.items():
        if re.fullmatch(pattern, match["name"].replace(" ", "")):
            metric = Metric(base_name, direction, (low, high))
            if not match["negation"]:
                return metric
            if metric.is_fraction and match["name"] in ("precision", "recall", "f1"):
                return None  # it can be the score of the negative class
            inverse = Direction.MAXIMIZE if metric.lower_is_better else Direction.MINIMIZE
            return Metric(base_name, inverse, (-high, -low))
    return None


def get_metric(column: str, direction: Direction | None = None) -> Metric:
    """Return the metric of the result column `column`, which may have a split prefix.

    Args:
        column: The column's name.
        direction: The direction that the user gave. It takes precedence over the registry.

    Raises:
        InputError: `direction` is None, and the registry has no direction for `column`.
    """
    metric = find_metric(column)
    if metric and direction in (None, metric.direction):
        return metric
    if direction is None:
        raise InputError(f"it is unknown whether lower or higher values of {column!r} are better")
    return Metric(strip_split_prefix(column), direction)


def list_standard_metrics(shapes: Shapes) -> tuple[str, ...]:
    """Return the names of the metrics that every trial on targets of `shapes` records."""
    return _REGRESSION_METRICS if shapes.is_real else _CLASSIFICATION_METRICS


def get_default_metric(shapes: Shapes) -> str:
    """Return the name of the metric that ranks trials on targets of `shapes` by default."""
    return {"label": "f1", "bits": "mse", "real": "mse"}.get(shapes.kind, "accuracy")


def get_column_name(definition: object) -> str:
    """Return the snake_case name in results of a metric, loss or optimizer, or of its name."""
    if isinstance(definition, str):
        name = definition
    else:
        name = getattr(definition, "__name__", type(definition).__name__)
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])", "_", name).lower()
