"""The base class of the tasks whose input is a string of one-hot tokens."""

import re
from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from archsweep import Array, Examples, InputError, Shapes, Task

from .input_fields import Record, read_field
from .padding import make_length_mask


class TokenTask(Task):
    """Classifies a string. Subclasses set the class variables and define `generate_batch`."""

    alphabet: ClassVar[str] = "01"
    """The input symbols. A token is an index into this string."""
    class_count: ClassVar[int] = 2
    """The count of target classes."""
    input_field: ClassVar[str] = "string"
    """The field of an input record that holds the string."""
    input_pattern: ClassVar[str] = ".+"
    """The regular expression that a valid string matches."""
    input_description: ClassVar[str] = "at least one symbol"
    """A description of `input_pattern`, for error messages."""
    min_valid_length: ClassVar[int] = 1
    """The length of the shortest valid string."""
    length_stride: ClassVar[int] = 1
    """The difference between consecutive valid lengths."""

    min_length: int = Field(1, ge=1, le=10_000)
    """Minimum count of input tokens. Lengths that are invalid for the task are skipped."""
    max_length: int = Field(40, ge=1, le=10_000)
    """Maximum count of input tokens. If the range has no valid length, the next one is used."""

    @model_validator(mode="after")
    def _check_length_range(self) -> Self:
        if self.min_length > self.max_length:
            raise ValueError(
                f"min_length = {self.min_length} is above max_length = {self.max_length}"
            )
        return self

    @abstractmethod
    def generate_batch(self, rng: np.random.Generator, lengths: Array) -> tuple[Array, Array]:
        """Draw strings of (N,) `lengths` from `rng`. Return (N, width) tokens and their targets.

        Tokens past a string's length are ignored.
        """

    @property
    def feature_count(self) -> int:
        """The size of a one-hot token."""
        return len(self.alphabet)

    @property
    def valid_lengths(self) -> range:
        """The string lengths that `draw` chooses from. It is never empty."""
        first = max(self.min_valid_length, self.min_length)
        first += (self.min_valid_length - first) % self.length_stride
        return range(first, max(first, self.max_length) + 1, self.length_stride)

    @property
    def width(self) -> int:
        """The length that strings are padded to."""
        return self.valid_lengths[-1]

    def draw_tokens(self, rng: np.random.Generator, lengths: Array, symbol_count: int = 2) -> Array:
        """Draw (N, width) uniform tokens below `symbol_count` from `rng`, zero past `lengths`."""
        tokens = rng.integers(symbol_count, size=(len(lengths), self.width), dtype=np.uint8)
        return tokens * make_length_mask(lengths, self.width)

    def sized(self, shortest: int, longest: int) -> Self:
        return self.replace(min_length=shortest, max_length=longest)

    def shapes(self) -> Shapes:
        return Shapes("class", self.feature_count, self.width, self.class_count)

    def draw(self, rng: np.random.Generator, count: int) -> Examples:
        lengths = rng.choice(self.valid_lengths, count)
        tokens, targets = self.generate_batch(rng, lengths)
        return self.build_examples(tokens, targets, lengths)

    def build_examples(self, tokens: Array, targets: Array, lengths: Array) -> Examples:
        """Convert the `tokens` and `targets` that `generate_batch` returned for `lengths`."""
        inputs = self.encode_tokens(tokens, lengths)
        return Examples(inputs, targets.astype(np.uint8), lengths, fields={"length": lengths})

    def encode_tokens(self, tokens: Array, lengths: Array) -> Array:
        """Convert (N, steps) `tokens` to one-hot model inputs, with zeros past `lengths`."""
        padding_token = self.feature_count  # it selects the last row, which is all zeros
        one_hot_rows = np.eye(self.feature_count + 1, self.feature_count, dtype=np.uint8)
        mask = make_length_mask(lengths, tokens.shape[1])
        return one_hot_rows.take(np.where(mask, tokens, padding_token), axis=0)

    def format_record(self, tokens: Array) -> dict[str, object]:
        """Convert the unpadded `tokens` of one string to an input record."""
        return {self.input_field: format_tokens(tokens, self.alphabet)}

    def parse_record(self, record: Record) -> Array:
        """Validate `record` and return its tokens. This is the inverse of `format_record`."""
        field = self.input_field
        text = "".join(read_field(record, field, str).split())
        if invalid_symbols := sorted(set(text) - set(self.alphabet)):
            raise InputError(f"{field}: {invalid_symbols[0]!r} is not one of {self.alphabet!r}")
        if not re.fullmatch(self.input_pattern, text):
            raise InputError(f"{field}: expected {self.input_description}, not {text!r:.60}")
        return np.array([self.alphabet.index(symbol) for symbol in text])

    def describe(self, example: Examples) -> dict[str, object]:
        length = example.fields["length"][0]
        record = self.format_record(example.inputs[0, :length].argmax(axis=1))
        return record | {"answer": self.decode(record, example.targets[0])}

    def encode(self, record: Record) -> Array:
        tokens = self.parse_record(record)
        return self.encode_tokens(tokens[None], np.array([len(tokens)]))[0]

    def decode(self, record: Record, prediction: Array) -> object:
        return int(prediction.item())


def format_tokens(tokens: Array, alphabet: str) -> str:
    """Return the string of the symbols that `tokens` index in `alphabet`."""
    return "".join(alphabet[token] for token in tokens)
