"""The random generator of a trial's initial weights."""

import numpy as np

from archsweep.core.trial import Trial, create_rng
from archsweep.utils.fingerprint import compute_digest


def create_initialization_rng(trial: Trial) -> np.random.Generator:
    """Return the generator for `trial`. It depends on the seed, fold and builder's settings."""
    settings_digest = compute_digest(trial.model.value.model_dump(exclude={"function"}))
    return create_rng("initialization", trial.seed, trial.fold, int(settings_digest, 16))
