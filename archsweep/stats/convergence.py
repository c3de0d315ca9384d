"""Finds the configurations whose training ended while they were still improving fast."""

import numpy as np
import pandas as pd

from archsweep.core.metrics import Metric
from archsweep.core.trial_result import TrialStatus

MIN_LOSS_DECREASE = 0.03
"""Of the validation loss, over the last quarter of a trial's epochs."""
MIN_TRIAL_FRACTION = 1 / 3
"""Of a configuration's trials. Noise often keeps the last epoch of a trial from being its best."""


def find_unconverged(trials: pd.DataFrame, curves: pd.DataFrame, metric: Metric) -> list[str]:
    """Return the configurations in `trials` whose validation loss was still falling fast.

    A trial counts if its last epoch has its lowest loss, which excludes early stopping, and that
    is `MIN_LOSS_DECREASE` below the lowest before its last quarter of epochs.

    Args:
        trials: `Ranking.trials`.
        curves: `Results.curves`.
        metric: The ranking metric. A trial with a perfect validation score cannot improve.
    """
    if curves.empty:
        return []
    trials = trials[trials["status"] == TrialStatus.OK]
    rows = curves[curves["trial"].isin(trials["trial"])]
    codes, keys = pd.factorize(rows["trial"])
    epochs, losses = rows["epoch"], rows["val_loss"]
    last_epochs = epochs.groupby(codes).transform("max")
    final, lowest, lowest_before = (
        losses.where(mask).groupby(codes).min()
        for mask in (epochs == last_epochs, epochs > 0, epochs <= np.floor(0.75 * last_epochs))
    )
    is_falling = (final == lowest) & (
        lowest_before - final > MIN_LOSS_DECREASE * lowest_before.abs()
    )
    is_unconverged = trials["trial"].isin(keys[is_falling.to_numpy()])
    if metric.is_fraction:
        is_unconverged &= trials[f"val_{metric.name}"] != 1
    if "val_exact_match" in trials:  # its loss falls for ever, but no prediction can get better
        is_unconverged &= trials["val_exact_match"] != 1
    fractions = is_unconverged.groupby(trials["configuration"], sort=False).mean()
    return list(fractions.index[fractions >= MIN_TRIAL_FRACTION])
