import numpy as np
import pytest
from scipy.special import softmax

from archsweep import Shapes
from archsweep_models.stack_rnn import StackRNN


def compute_reference(weights, x):
    """Use a stack that grows at every step, so that no entry is discarded."""
    (input_kernel, input_bias), (readout_kernel, readout_bias) = weights["Dense"]
    [(recurrent_kernel, read_kernel, write_kernel, write_bias)] = weights["StackLoop"]
    hidden, empty_entry = np.zeros(len(recurrent_kernel)), np.zeros(read_kernel.shape[1])
    stack, hidden_states = np.array([empty_entry]), []
    for token in x:
        projected_input = token @ input_kernel + input_bias
        hidden = np.tanh(projected_input + recurrent_kernel @ hidden + read_kernel @ stack[0])
        *entry, push, pop, no_op = write_kernel @ hidden + write_bias[:, 0]
        pushed = [np.tanh(entry), *stack]
        popped = [*stack[1:], empty_entry, empty_entry]
        unchanged = [*stack, empty_entry]
        stack = np.tensordot(softmax([push, pop, no_op]), [pushed, popped, unchanged], 1)
        hidden_states.append(hidden)
    return np.array(hidden_states) @ readout_kernel + readout_bias


@pytest.mark.parametrize("shapes", [Shapes("label", 3, 9), Shapes("symbols", 3, 9, 4, per_step=1)])
def test_outputs_match_unbounded_stack(assert_matches_reference, shapes):
    builder = StackRNN(units=6, stack_width=2)
    assert_matches_reference(builder, shapes, compute_reference, lengths=(9, 1, 4))
