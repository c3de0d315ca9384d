import pytest

from archsweep import InputError, Shapes
from archsweep_models.stack_rnn import StackRNN


@pytest.mark.parametrize(
    ("shapes", "message"),
    [(Shapes("real", 4), "flat"), (Shapes("label", 1, 20, indices=499_501), "499,501 columns")],
)
def test_check_rejects_flat_inputs_and_oversized_one_hot_steps(shapes, message):
    with pytest.raises(InputError, match=message):
        StackRNN().check(shapes)
