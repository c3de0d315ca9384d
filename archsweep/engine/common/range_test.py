"""The training loop of a learning-rate range test."""

from collections.abc import Callable

import numpy as np

from archsweep.core.examples import Array
from archsweep.core.trial import Trial


def collect_step_losses(
    trial: Trial, learning_rates: Array, train_epoch: Callable[[int, Array], Array]
) -> Array:
    """Train `trial` for one step at each of `learning_rates`, and return each step's loss.

    Args:
        trial: Its curriculum, if any, is skipped.
        learning_rates: (steps,) rates.
        train_epoch: Takes an epoch index and the remaining float32 rates. It trains until the
            epoch or the rates end, and returns the losses of those steps.
    """
    first_epoch = trial.training.value.epochs  # past any curriculum
    losses = np.empty(0)
    while len(losses) < len(learning_rates):
        remaining_rates = learning_rates[len(losses) :].astype("float32")
        losses = np.append(losses, train_epoch(first_epoch + len(losses), remaining_rates))
    return losses
