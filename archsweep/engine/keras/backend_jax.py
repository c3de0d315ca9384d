"""The JAX implementation of `backend`, which documents these functions."""

from collections.abc import Callable

import jax

from archsweep.core.graph import Tensor

jax.config.update("jax_default_matmul_precision", "float32")

compiled = jax.jit
barrier = jax.lax.optimization_barrier


def gradient[Aux](
    function: Callable[[list[Tensor]], tuple[Tensor, Aux]], weights: list[Tensor]
) -> tuple[tuple[Tensor, Aux], list[Tensor]]:
    return jax.value_and_grad(function, has_aux=True)(weights)


def map_vectorized[R](
    function: Callable[..., R], arguments: tuple[object, ...], may_contain_loop: bool
) -> R:
    return jax.vmap(function)(*arguments)


def find_logits(tensor: Tensor) -> Tensor | None:
    return getattr(tensor, "_keras_logits", None)


def has_gpu() -> bool:
    return jax.default_backend() != "cpu"
