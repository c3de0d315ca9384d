"""A Transformer encoder, with layer normalization before each sublayer."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from archsweep import Shapes

from .sequences import (
    SequenceBuilder,
    count_encoded_features,
    count_steps,
    select_output_steps,
)

if TYPE_CHECKING:
    from keras import KerasTensor


class Transformer(SequenceBuilder):
    """A Transformer encoder, with a choice of positional encoding."""

    layers: int = Field(2, ge=1, le=100)
    """The count of blocks, each with attention and a feed-forward network."""
    units: PositiveInt = 64
    """The width of the residual stream."""
    heads: PositiveInt = 4
    """The count of attention heads. Each has the width units / heads."""
    expansion: PositiveInt = 2
    """The feed-forward network's width, as a multiple of units."""
    positions: Literal["none", "sinusoidal", "alibi", "rotary"] = "rotary"
    """The positional encoding."""
    causal: bool = False
    """Let a step attend only to itself and to earlier steps."""
    dropout: float = Field(0, ge=0, lt=1)
    """The dropout rate on the output of each attention layer and feed-forward network."""

    @model_validator(mode="after")
    def _validate_head_width(self) -> Self:
        if self.units % (2 * self.heads):
            raise ValueError(
                f"units = {self.units} must be a multiple of twice heads = {self.heads}"
            )
        return self

    def answers(self, x: KerasTensor, mask: KerasTensor, shapes: Shapes) -> KerasTensor:
        from keras import layers

        from .layers.transformer import Attention, Normalise, Sinusoids

        def add_residual(x: KerasTensor, update: KerasTensor) -> KerasTensor:
            return x + (layers.Dropout(self.dropout)(update) if self.dropout else update)

        x = layers.Dense(self.units)(x)
        if self.positions == "sinusoidal":
            x = Sinusoids()(x)
        for _ in range(self.layers):
            attention = Attention(heads=self.heads, positions=self.positions, causal=self.causal)
            x = add_residual(x, attention([Normalise()(x), mask]))
            hidden = layers.Dense(self.expansion * self.units, "relu")(Normalise()(x))
            x = add_residual(x, layers.Dense(self.units)(hidden))
        return layers.Dense(shapes.outputs)(Normalise()(select_output_steps(x, mask, shapes)))

    def parameters(self, shapes: Shapes) -> int:
        hidden_width = self.expansion * self.units
        attention = 4 * self.units**2
        feed_forward = 2 * self.units * hidden_width + hidden_width + self.units
        embedding = (count_encoded_features(shapes) + 1) * self.units
        readout = (self.units + 1) * shapes.outputs
        return embedding + self.layers * (attention + feed_forward) + readout

    def flops(self, shapes: Shapes, length: float) -> float:
        step_count = count_steps(shapes, length)
        attention_cost = 2 * self.layers * self.units * step_count  # multiply-adds of one query
        return 2 * step_count * (self.parameters(shapes) + attention_cost)
