import numpy as np
import pytest

from archsweep import InputError, Shapes
from archsweep_models.grid_cell import GridCell


@pytest.mark.parametrize("per_step", [1, 2])
def test_outputs_match_loop_over_rows_and_columns(assert_matches_reference, per_step):
    def compute_reference(weights, x):
        [(hidden_kernel, state_kernel, hidden_bias, state_bias)] = weights["Grid"]
        [(readout_kernel, readout_bias)] = weights["Dense"]
        down = np.zeros((per_step * len(x), 3))
        for row, a in enumerate(x[:, 0]):
            right = np.zeros(3)
            for column in range(len(down)):
                b = x[column - row, 1] if 0 <= column - row < len(x) else 0
                cell_input = [*down[column], *right, 2 * a - 1, 2 * b - 1]
                hidden = np.maximum(0, hidden_kernel @ cell_input + hidden_bias[:, 0])
                down[column], right = np.split(np.tanh(state_kernel @ hidden + state_bias[:, 0]), 2)
        return down @ readout_kernel + readout_bias

    builder = GridCell(state=3, hidden=(7,), noise=0.5)
    assert_matches_reference(builder, Shapes("bits", 2, 5, per_step=per_step), compute_reference)


def test_check_rejects_non_arithmetic_task():
    with pytest.raises(InputError, match="two operands"):
        GridCell().check(Shapes("label", 2, 20))
