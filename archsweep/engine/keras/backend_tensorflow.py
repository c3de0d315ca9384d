"""The TensorFlow implementation of `backend`, which documents these functions."""

from collections.abc import Callable

import keras
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from archsweep.core.graph import Tensor

tf.get_logger().setLevel("ERROR")
tf.config.experimental.enable_tensor_float_32_execution(False)


def compiled[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    return tf.function(function, jit_compile=True, autograph=False)


def gradient[Aux](
    function: Callable[[list[Tensor]], tuple[Tensor, Aux]], weights: list[Tensor]
) -> tuple[tuple[Tensor, Aux], list[Tensor]]:
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(weights)
        loss, aux = function(weights)
    gradients = tape.gradient(loss, weights, unconnected_gradients="zero")
    # An embedding's gradient is sparse.
    return (loss, aux), [tf.convert_to_tensor(value) for value in gradients]


def map_vectorized[R](
    function: Callable[..., R], arguments: tuple[object, ...], may_contain_loop: bool
) -> R:
    # AutoGraph would spend seconds on rewriting the source of everything that `function` calls.
    unconverted = tf.autograph.experimental.do_not_convert(lambda element: function(*element))
    # A vectorized loop copies all its buffers at each step, so a sequential map is faster.
    return (keras.ops.map if may_contain_loop else tf.vectorized_map)(unconverted, arguments)


def barrier(tensor: Tensor) -> Tensor:
    return xla.optimization_barrier(tensor)[0]


def find_logits(tensor: Tensor) -> Tensor | None:
    while not hasattr(tensor, "_keras_logits") and tf.is_symbolic_tensor(tensor):
        if tensor.op.type in ("Sigmoid", "Softmax"):
            return tensor.op.inputs[0]
        if tensor.op.type not in ("Cast", "Identity", "Reshape", "Squeeze"):
            break
        tensor = tensor.op.inputs[0]
    return getattr(tensor, "_keras_logits", None)


def has_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))
