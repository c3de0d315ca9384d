"""Counter-based dropout masks, for backend tensors and for the native engine's vectors."""

from collections.abc import Callable

from archsweep.core.graph import Tensor

# The shift and the multiplier of each round of C. Wellons' lowbias32 hash.
_HASH_ROUNDS = (16, 0x7FEB352D), (15, 0x846CA68B - 2**32), (16, 1)


def compute_dropout_mask(
    counter: Tensor,
    seed: Tensor,
    step: Tensor,
    rate: float,
    right_shift: Callable[[Tensor, int], Tensor],
) -> Tensor:
    """Return True where the hash of `counter`, `seed` and `step` is at least `rate`.

    Args:
        counter: The int32 index of each unit.
        seed: The layer's int32 seed.
        step: The int32 training step.
        rate: The fraction of units to drop.
        right_shift: The arithmetic right shift for these tensors.
    """

    def compute_hash(value: Tensor) -> Tensor:
        for bits, multiplier in _HASH_ROUNDS:
            value = (value ^ (right_shift(value, bits) & (2 ** (32 - bits) - 1))) * multiplier
        return value

    threshold = round(rate * 2**32) - 2**31
    return compute_hash(counter ^ compute_hash(seed + compute_hash(step))) >= threshold
