import pytest

from archsweep.core.trial_result import EngineName
from archsweep.engine.selection import select_engine
from archsweep_models.dense import Dense
from archsweep_models.recurrent import GRU

TASK = {"name": "cycle", "samples": 50, "max_swaps": 5}


class DenseSubclass(Dense):
    def build(self, shapes):
        return super().build(shapes)


class GRUSubclass(GRU):
    pass


@pytest.mark.parametrize(
    ("model", "training"),
    [
        (DenseSubclass, {}),
        (GRUSubclass, {}),
        ({"name": "gru", "layers": 2, "residual": True}, {}),
        ({"name": "gru", "units": 1024}, {}),
        ({"name": "dense", "output_activation": "sigmoid"}, {}),
        ("gru", {"optimizer": "sgd"}),
        ("gru", {"optimizer_settings": {"amsgrad": True}}),
        ("gru", {"optimizer_settings": {"beta_1": -1}}),
        ("gru", {"loss": "hinge"}),
        ("gru", {"engine": "keras"}),
        ("gru", {"cohort": 1}),
    ],
)
def test_unsupported_settings_fall_back_to_keras(plan_trials, model, training):
    assert select_engine(plan_trials(TASK, "gru")[0]).engine is EngineName.NATIVE
    assert select_engine(plan_trials(TASK, model, **training)[0]).engine is EngineName.KERAS
