"""Resolves the names of Keras' optimizers, losses and metrics without importing Keras."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from archsweep.utils.errors import resolve_name

_ALIASES = {
    "losses": {"mse": "mean_squared_error", "mae": "mean_absolute_error"},
    "optimizers": {"torch_adam": "torch_adam"},
    "metrics": {},
}
_EXCLUDED_NAMES = {
    *("get", "serialize", "deserialize", "legacy", "schedules"),
    *("Loss", "Metric", "Optimizer", "LossScaleOptimizer", "MultiOptimizer", "MeanMetricWrapper"),
    "OptimizerMap",
}


@cache
def list_keras_names(module: str) -> dict[str, str]:
    """Return the exports of keras.`module`, by lower-case name without underscores.

    Where a function and a class have the same such name, the function is returned.
    """
    spec = find_spec("keras")
    assert spec is not None
    source = (Path(str(spec.origin)).parent / module / "__init__.py").read_text("utf-8")
    names = sorted(set(re.findall(r"\w as (\w+)", source)) - _EXCLUDED_NAMES)
    return {name.lower().replace("_", ""): name for name in names} | _ALIASES[module]


def resolve_keras_name(name: str, module: str, description: str) -> str:
    """Return keras.`module`'s spelling of `name`. `description` names the setting in an error."""
    names = list_keras_names(module)
    normalized = name.strip().lower().replace("_", "")
    return names[normalized if normalized in names else resolve_name(name, names, description)]
