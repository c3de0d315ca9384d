"""Plain JAX: the models of each depth, padded to one width, in a vmap of entire epochs."""

from itertools import groupby, pairwise

import jax
import jax.numpy as jnp
import numpy as np
from protocol import JOB, TrialTimer, load_splits, print_records

type Weights = list[tuple[jax.Array, jax.Array]]
"""The kernel and bias of each layer."""
type AdamState = tuple[Weights, Weights, Weights, jax.Array]
"""The weights, their first and second moments, and the step count."""
type Batch = tuple[jax.Array, jax.Array]


def compute_loss(weights: Weights, inputs: jax.Array, targets: jax.Array) -> jax.Array:
    """Return the mean squared error to `targets` of the ReLU network `weights` on `inputs`."""
    x = inputs
    for kernel, bias in weights:
        x = jax.nn.relu(x @ kernel + bias)
    return jnp.mean((x - targets) ** 2)


def train_epoch(
    state: AdamState, learning_rate: jax.Array, batches: Batch, remainder: Batch, validation: Batch
) -> tuple[AdamState, jax.Array]:
    """Train on the stacked `batches` and `remainder`. Return `state` and the `validation` loss."""

    def train_step(state: AdamState, batch: Batch) -> tuple[AdamState, None]:
        weights, first_moments, second_moments, step = state
        step, gradients = step + 1, jax.grad(compute_loss)(weights, *batch)
        first_moments = jax.tree.map(lambda m, g: m + (g - m) * 0.1, first_moments, gradients)
        second_moments = jax.tree.map(
            lambda v, g: v + (g * g - v) * 0.001, second_moments, gradients
        )
        step_size = learning_rate * jnp.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        weights = jax.tree.map(
            lambda w, m, v: w - step_size * m / (jnp.sqrt(v) + 1e-7),
            weights,
            first_moments,
            second_moments,
        )
        return (weights, first_moments, second_moments, step), None

    state, _ = jax.lax.scan(train_step, state, batches)
    if len(remainder[0]):
        state, _ = train_step(state, remainder)
    return state, compute_loss(state[0], *validation)


def draw_initial_weights(
    trials: list[dict], input_size: int, output_size: int, rng: np.random.Generator
) -> Weights:
    """Draw from `rng` the zero-padded Glorot weights of `trials`, stacked on the first axis."""
    max_width = max(max(trial["hidden"]) for trial in JOB["trials"])
    padded_widths = [input_size, *[max_width] * get_depth(trials[0]), output_size]
    kernels = [np.zeros((len(trials), *shape), "float32") for shape in pairwise(padded_widths)]
    for index, trial in enumerate(trials):
        shapes = pairwise([input_size, *trial["hidden"], output_size])
        for kernel, (fan_in, fan_out) in zip(kernels, shapes, strict=True):
            bound = np.sqrt(6 / (fan_in + fan_out))
            kernel[index, :fan_in, :fan_out] = rng.uniform(-1, 1, (fan_in, fan_out)) * bound
    return [(kernel, np.zeros_like(kernel[:, 0])) for kernel in kernels]


def train_trials(trials: list[dict]) -> None:
    """Train `trials`, which have one depth, seed and batch size, and record them as one."""
    first_trial = trials[0]
    timer = TrialTimer(first_trial | {"model_count": len(trials)})
    rng = np.random.default_rng(first_trial["seed"])
    splits = load_splits(first_trial["seed"])
    inputs, targets, _ = splits["train"]
    weights = draw_initial_weights(trials, inputs.shape[1], targets.shape[1], rng)
    zeros = jax.tree.map(np.zeros_like, weights)
    state = weights, zeros, zeros, np.zeros(len(trials), "float32")
    learning_rates = np.array([trial["learning_rate"] for trial in trials], "float32")
    batch_size = first_trial["batch_size"]

    def shuffle_batches() -> tuple[Batch, Batch, Batch]:
        order = rng.permutation(len(inputs))
        batched, remainder = np.split(order, [len(inputs) // batch_size * batch_size])
        batched = batched.reshape(-1, batch_size)
        return (
            (inputs[batched], targets[batched]),
            (inputs[remainder], targets[remainder]),
            (splits["val"].inputs, splits["val"].targets),
        )

    vectorized = jax.jit(jax.vmap(train_epoch, (0, 0, None, None, None)), donate_argnums=0)
    compiled = vectorized.lower(state, learning_rates, *shuffle_batches()).compile()
    timer.record_overhead()
    for _ in range(first_trial["timed_epochs"]):
        state, validation_losses = compiled(state, learning_rates, *shuffle_batches())
        np.asarray(validation_losses)  # waits for the asynchronous computation
        timer.record_epoch()
    compute_losses = jax.jit(jax.vmap(compute_loss, (0, None, None)))
    test_losses = compute_losses(state[0], splits["test"].inputs, splits["test"].targets)
    timer.record_test_loss(test_losses.mean())


def get_depth(trial: dict) -> int:
    """Return the count of hidden layers of `trial`."""
    return len(trial["hidden"])


for _, group in groupby(sorted(JOB["trials"], key=get_depth), get_depth):
    train_trials(list(group))
print_records()
