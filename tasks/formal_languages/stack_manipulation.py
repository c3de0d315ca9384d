"""Output the contents of a stack of bits after pushes and pops.

The stack 110, top first, with pop, push 0, push 0 -> 0010 and the end token. The model reads the
stack from the bottom up, then the actions. Popping an empty stack does nothing.
"""

from typing import Literal, get_args

import numpy as np

from archsweep import Array

from ..common.input_fields import Record, read_field
from ..common.padding import make_length_mask, reverse_rows
from ..common.tokens import format_tokens
from .transduction import TransductionTask

Action = Literal["push 0", "push 1", "pop"]
ACTIONS = get_args(Action)
FIRST_ACTION_TOKEN = 2  # the tokens below it are the bits of the initial stack
POP_TOKEN = FIRST_ACTION_TOKEN + ACTIONS.index("pop")


class StackManipulation(TransductionTask):
    """A bit stack, top first, after pushes and pops (context-free)."""

    alphabet = "01abp"
    class_count = 3
    end_token = 2
    input_field = "stack"
    input_pattern = "[01]+"
    input_description = "one bit or more"

    def count_blanks[Length: (int, Array)](self, lengths: Length) -> Length:
        return lengths + 1

    def generate_batch(self, rng: np.random.Generator, lengths: Array) -> tuple[Array, Array]:
        # Every input of more than one token has at least one action.
        initial_heights = rng.integers(1, np.maximum(lengths, 2))
        actions = FIRST_ACTION_TOKEN + self.draw_tokens(rng, lengths, len(ACTIONS))
        initial_bits = self.draw_tokens(rng, lengths)
        tokens = np.where(make_length_mask(initial_heights, self.width), initial_bits, actions)

        # A bit of the initial stack is equivalent to a push, and token % 2 is the pushed bit.
        deltas = np.where(tokens == POP_TOKEN, -1, 1) * make_length_mask(lengths, self.width)
        rows, heights = np.arange(len(tokens)), np.zeros(len(tokens), int)
        stacks = np.zeros((len(tokens), self.width + 1), np.uint8)
        for step_bits, step_deltas in zip(tokens.T % 2, deltas.T, strict=True):
            stacks[rows, heights] = step_bits  # above the top, so it matters only after a push
            heights = np.maximum(heights + step_deltas, 0)
        targets = reverse_rows(stacks, heights)
        targets[rows, heights] = self.end_token
        return tokens, targets

    def format_record(self, tokens: Array) -> dict[str, object]:
        is_action = tokens >= FIRST_ACTION_TOKEN
        return {
            "stack": format_tokens(tokens[~is_action][::-1], self.alphabet),
            "actions": [ACTIONS[token - FIRST_ACTION_TOKEN] for token in tokens[is_action]],
        }

    def parse_record(self, record: Record) -> Array:
        actions = read_field(record, "actions", list[Action])
        action_tokens = [FIRST_ACTION_TOKEN + ACTIONS.index(action) for action in actions]
        return np.array([*super().parse_record(record)[::-1], *action_tokens])
