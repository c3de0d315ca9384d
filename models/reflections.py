"""A product of learned Householder reflections, one or more for each token."""

from typing import TYPE_CHECKING

from pydantic import Field, PositiveInt

from archsweep import InputError, Shapes

from .costs import count_mlp_parameters
from .sequences import SequenceBuilder, count_encoded_features, count_steps

if TYPE_CHECKING:
    from keras import KerasTensor


class Reflections(SequenceBuilder):
    """Each token reflects a state matrix in a learned vector, and an MLP reads the product."""

    structure = "tokens act as reflections, whose product can represent a group"

    size: int = Field(12, ge=2, le=256)
    """The dimension of a vector. The state is a size by size matrix."""
    per_token: int = Field(1, ge=1, le=16)
    """The count of reflections for each token."""
    difference: bool = False
    """Learn a vector for each index, and reflect a step (i, j) in the difference of the two."""
    powers: int = Field(0, ge=0, le=64)
    """The count of powers of the state whose traces the readout receives. 0: the state itself."""
    pooled: int = Field(16, ge=0)
    """The width of a token embedding whose running maximum the readout also receives."""
    hidden: tuple[PositiveInt, ...] = Field((64, 64), max_length=100)
    """The widths of the readout's ReLU layers."""
    noise: float = Field(0, ge=0)
    """The SD of noise on the unit vectors in training, which simulates a long product's drift."""
    frozen: bool = False
    """Freeze the vectors at their random initialization, as an ablation."""

    def check(self, shapes: Shapes) -> None:
        super().check(shapes)
        if self.difference and not (shapes.indices and shapes.features > 1):
            raise InputError(
                "difference = true requires steps that start with two indices, as swaps do, but "
                f"the task has indices={shapes.indices}, features={shapes.features}"
            )

    def answers(self, x: KerasTensor, mask: KerasTensor, shapes: Shapes) -> KerasTensor:
        from keras import layers, ops

        from .layers.reflections import Product, RunningMax

        tokens, every_step = x, bool(shapes.per_step)
        if self.difference and (index_count := shapes.indices):
            tokens = x[:, :, :index_count] - x[:, :, index_count : 2 * index_count]
        vector_embedding = layers.Dense(
            self.per_token * self.size, use_bias=False, trainable=not self.frozen
        )
        product = Product(size=self.size, powers=self.powers, noise=self.noise, every=every_step)
        features = product([vector_embedding(tokens), mask])
        if self.pooled:
            pooled = RunningMax(every=every_step)([layers.Dense(self.pooled)(x), mask])
            features = ops.concatenate([features, pooled], axis=-1)
        for width in self.hidden:
            features = layers.Dense(width, "relu")(features)
        return layers.Dense(shapes.outputs)(features)

    def parameters(self, shapes: Shapes) -> int:
        return self._count_embedding_parameters(shapes) + self._count_readout_parameters(shapes)

    def flops(self, shapes: Shapes, length: float) -> float:
        step_count = count_steps(shapes, length)
        output_count = step_count if shapes.per_step else 1
        # The costs are in multiply-adds.
        step_cost = self._count_embedding_parameters(shapes) + 2 * self.per_token * self.size**2
        trace_cost = max(0, (self.powers - 1) // 2) * self.size**3 + self.powers * self.size**2
        output_cost = trace_cost + self._count_readout_parameters(shapes)
        return 2 * (step_count * step_cost + output_count * output_cost)

    def _count_embedding_parameters(self, shapes: Shapes) -> int:
        feature_count = count_encoded_features(shapes)
        row_count = shapes.indices if self.difference and shapes.indices else feature_count
        return row_count * self.per_token * self.size + (feature_count + 1) * self.pooled

    def _count_readout_parameters(self, shapes: Shapes) -> int:
        input_width = (self.powers or self.size**2) + self.pooled
        return count_mlp_parameters([input_width, *self.hidden, shapes.outputs])
