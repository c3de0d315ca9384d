import pytest
from majority import Majority, MeanPool

from archsweep.testing import check_builder, check_task


def test_plugins_satisfy_contracts():
    check_task(Majority())
    check_builder(MeanPool(), Majority())


@pytest.mark.archsweep("../study.toml")
def test_model_reaches_high_accuracy(sweep):
    assert sweep["accuracy"].mean() > 0.9
