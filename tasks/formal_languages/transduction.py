"""The base class of the tasks whose target is a string.

Blank tokens follow the input string, and the model outputs one target symbol on each blank.
"""

from typing import ClassVar

import numpy as np

from archsweep import Array, Examples, Shapes

from ..common.input_fields import Record
from ..common.padding import make_length_mask, make_range_mask, shift_rows
from ..common.tokens import TokenTask, format_tokens


class TransductionTask(TokenTask):
    """Maps a string to a string. `generate_batch` returns left-aligned (N, steps) targets."""

    end_token: ClassVar[int | None] = None
    """The token that terminates a variable-length target. Later steps are not scored."""

    def count_blanks[Length: (int, Array)](self, lengths: Length) -> Length:
        """Return the count of blanks after inputs of `lengths`.

        It depends on the input length alone, so that it does not leak the target.
        """
        return lengths

    def decode_tokens(self, tokens: Array) -> object:
        """Convert the `tokens` of one target, without `end_token`, to a JSON value."""
        return format_tokens(tokens, self.alphabet)

    @property
    def feature_count(self) -> int:
        return len(self.alphabet) + 1  # the last feature is the blank

    @property
    def step_count(self) -> int:
        """The length of the longest input, including its blanks."""
        return self.width + self.count_blanks(self.width)

    def shapes(self) -> Shapes:
        return Shapes("symbols", self.feature_count, self.step_count, self.class_count, per_step=1)

    def build_examples(self, tokens: Array, targets: Array, lengths: Array) -> Examples:
        blank_counts = self.count_blanks(lengths)
        if self.end_token is None:
            target_lengths = blank_counts
        else:
            target_lengths = (targets == self.end_token).argmax(axis=1) + 1
        return Examples(
            inputs=self.encode_tokens(tokens, lengths),
            targets=shift_rows(targets.astype(np.uint8), target_lengths, lengths, self.step_count),
            lengths=lengths + blank_counts,
            target_mask=make_range_mask(lengths, target_lengths, self.step_count),
            fields={"length": lengths},
        )

    def encode_tokens(self, tokens: Array, lengths: Array) -> Array:
        """Append the blanks to `tokens` of `lengths`, and convert both to one-hot model inputs."""
        tokens = np.pad(tokens, [(0, 0), (0, self.count_blanks(tokens.shape[1]))])
        blank_token = len(self.alphabet)
        tokens[~make_length_mask(lengths, tokens.shape[1])] = blank_token
        return super().encode_tokens(tokens, lengths + self.count_blanks(lengths))

    def decode(self, record: Record, prediction: Array) -> object:
        length = len(self.parse_record(record))
        tokens = prediction[length : length + self.count_blanks(length)].astype(int)
        is_before_end = np.cumsum(tokens == self.end_token) == 0
        return self.decode_tokens(tokens[is_before_end])
