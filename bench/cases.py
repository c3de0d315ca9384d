"""The workloads of the speed benchmark, their peers and the target speedups."""

from dataclasses import dataclass, field

from measurement import PEERS_DIRECTORY

CYCLE_OPTIMIZER = 'optimizer = "torch_adam", learning_rate = 0.0028'
DENSE_GRID = "{ depths = [1, 2, 3, 4], widths = [12, 16, 20, 24, 28, 32] }"
PLUGIN_MODEL = f"{(PEERS_DIRECTORY / 'plugin_model.py').as_posix()}:plugin"
ALL_BACKENDS = "tensorflow", "jax"
GRU_TIMED_EPOCHS = {"depth 3": 2, "depth 10": 1}


@dataclass(frozen=True)
class Peer:
    """Another implementation of a case's study."""

    name: str
    """Its key in reports/speed.json."""
    target_speedup: float | None
    """The target for its wall time divided by archsweep's."""
    script: str
    """The name of a module in peers/."""
    options: dict[str, object] = field(default_factory=dict)
    """Keyword arguments of `measurement.time_peer`."""
    target_training_speedup: float | None = None
    """The target for one trial, without start-up and compilation."""


@dataclass(frozen=True)
class Case:
    """A study, and the peers to compare archsweep with on it."""

    name: str
    """Its test id, and its key in reports/speed.json."""
    description: str
    study_toml: str
    peers: tuple[Peer, ...]
    backends: tuple[str, ...] = ()
    """The backends on which the Keras engine is also timed."""
    round_count: int = 1
    """Each round times the peers and then archsweep. The report shows the medians."""


def format_cycle_study(
    model: str, seed_count: int, epochs: int, batch_size: int = 32, task_settings: str = ""
) -> str:
    """Return a study of the cycle task as TOML.

    Args:
        model: The entries of the model's inline table.
        seed_count: The count of seeds.
        epochs: The count of epochs.
        batch_size: The batch size.
        task_settings: Further entries of the task's inline table, with a leading comma.
    """
    return (
        f'seeds = {seed_count}\ntasks = [{{ name = "cycle"{task_settings} }}]\n'
        f"models = [{{ {model} }}]\n"
        f"training = {{ {CYCLE_OPTIMIZER}, batch_size = {batch_size}, epochs = {epochs} }}"
    )


def format_addition_study(
    hidden: str, epochs: int = 20, task_settings: str = "", training_settings: str = ""
) -> str:
    """Return a study of dense models on the addition task as TOML.

    Args:
        hidden: The value of `grid.hidden`.
        epochs: The count of epochs.
        task_settings: Further entries of the task's inline table, with a leading comma.
        training_settings: The same for the training table.
    """
    return (
        f'tasks = [{{ name = "addition"{task_settings} }}]\n'
        f'models = [{{ name = "dense", output_activation = "relu", grid.hidden = {hidden} }}]\n'
        f'training = {{ loss = "mse", batch_size = 50, epochs = {epochs}{training_settings} }}'
    )


def _create_torch_peer(
    name: str,
    target_speedup: float,
    target_training_speedup: float | None = None,
    **options: object,
) -> Peer:
    return Peer(name, target_speedup, "torch_loop", options, target_training_speedup)


def _create_keras_gru_peer(target_speedup: float) -> Peer:
    """JAX is faster here than TensorFlow with or without XLA, and than unrolled layers."""
    options = {"backend": "jax", "compile": {}, "compile_once": True, "fraction": 0, "epochs": 2}
    return Peer("Keras fit on JAX, compiled once a depth", target_speedup, "keras_loop", options)


def _create_keras_dense_peer(name: str, target_speedup: float | None, **options: object) -> Peer:
    """For one small model, these defaults are faster than XLA and JAX, which compile for longer."""
    defaults = {"compile": {"jit_compile": False, "steps_per_execution": 200}}
    return Peer(name, target_speedup, "keras_loop", defaults | options)


def _create_vmap_peer(target_speedup: float, **options: object) -> Peer:
    return Peer("JAX vmap of each depth", target_speedup, "jax_vmap", options)


def _create_untuned_gru_case(
    name: str,
    description: str,
    epochs: int,
    model_settings: str = "",
    batch_size: int = 32,
    task_settings: str = "",
) -> Case:
    model = f'name = "gru", layers = 2{model_settings}'
    study_toml = format_cycle_study(model, 2, epochs, batch_size, task_settings)
    peers = _create_torch_peer("PyTorch", 1, epochs=1), _create_keras_gru_peer(1)
    return Case(name, description, study_toml, peers)


HEADLINE_CASES = [
    Case(
        "gru",
        "GRU 64 on cycle; depths 1, 3 and 10; 4 seeds; 10 epochs",
        format_cycle_study('name = "gru", grid.layers = [1, 3, 10]', seed_count=4, epochs=10),
        (
            _create_torch_peer(
                "PyTorch, packed, fused Adam",
                5,
                target_training_speedup=4,
                fraction=0,
                epochs=GRU_TIMED_EPOCHS,
            ),
            _create_keras_gru_peer(5),
        ),
        ALL_BACKENDS,
        round_count=3,
    ),
    Case(
        "dense",
        "The 1,554 dense nets on addition; 20 epochs",
        format_addition_study(DENSE_GRID),
        (
            _create_keras_dense_peer("Keras fit loop, steps_per_execution", 100, fraction=0.004),
            _create_keras_dense_peer(
                "Keras fit loop, default settings", None, fraction=0.003, compile={}
            ),
            _create_torch_peer("PyTorch loop, fused Adam", 15, fraction=0.02),
            _create_vmap_peer(1.5),
        ),
        ALL_BACKENDS,
        round_count=3,
    ),
    Case(
        "optuna",
        "A grid of 60 dense nets; 20 epochs",
        format_addition_study(
            "{ depths = [1, 2], widths = [12, 16, 20, 24, 32] }",
            training_settings=", grid.learning_rate = [0.001, 0.003]",
        ),
        (
            _create_keras_dense_peer(
                "Optuna's grid search with Keras", 10, fraction=0.16, optuna=True
            ),
        ),
        ALL_BACKENDS,
    ),
    Case(
        "plugin",
        "A plugin's model with batch normalisation and dropout; 10 seeds; 50 epochs",
        'seeds = 10\ntasks = [{ name = "addition" }]\n'
        f'models = [{{ name = "{PLUGIN_MODEL}" }}]\n'
        "training = { epochs = 50 }",
        (_create_keras_dense_peer("Keras fit, compiled once", 3, fraction=0.2, compile_once=True),),
        ALL_BACKENDS,
    ),
    Case(
        "lstm",
        "LSTM 64 on cycle; 3 layers; 2 seeds; 20 epochs",
        format_cycle_study('name = "lstm", layers = 3', seed_count=2, epochs=20),
        (
            _create_torch_peer("PyTorch, packed", 3, epochs=1),
            _create_torch_peer("PyTorch, padded, oneDNN's kernel", 3, epochs=2, padded=True),
        ),
    ),
    Case(
        "rnn",
        "Plain RNN 64 on cycle; 3 layers; 2 seeds; 30 epochs",
        format_cycle_study('name = "rnn", layers = 3', seed_count=2, epochs=30),
        (
            _create_torch_peer("PyTorch, packed", 3, epochs=1),
            _create_torch_peer("PyTorch, padded", 3, epochs=1, padded=True),
        ),
    ),
]

# Each is sized so that its fastest peer takes about a minute.
UNTUNED_CASES = [
    _create_untuned_gru_case("units-16", "2 GRU layers of 16; 80 epochs", 80, ", units = 16"),
    _create_untuned_gru_case("units-256", "2 GRU layers of 256; 4 epochs", 4, ", units = 256"),
    _create_untuned_gru_case("batch-8", "2 GRU layers, batch 8; 15 epochs", 15, batch_size=8),
    _create_untuned_gru_case("batch-256", "2 GRU layers, batch 256; 40 epochs", 40, batch_size=256),
    _create_untuned_gru_case(
        "swaps-100", "2 GRU layers, 100 swaps; 6 epochs", 6, task_settings=", max_swaps = 100"
    ),
    Case(
        "widths-7-100",
        "Dense widths 7 and 100, 1 to 3 layers, 8 rates; 100 epochs",
        format_addition_study(
            "{ depths = [1, 2, 3], widths = [7, 100] }",
            epochs=100,
            training_settings=f", grid.learning_rate = {[0.0005 * n for n in range(1, 9)]}",
        ),
        (_create_vmap_peer(1, epochs=4),),
    ),
    Case(
        "bits-64",
        "258 dense nets on 64-bit addition; 80 epochs",
        format_addition_study(
            "{ depths = [1, 2, 3], widths = [12, 16, 20, 24, 28, 32] }",
            epochs=80,
            task_settings=", bits = 64",
        ),
        (_create_vmap_peer(1, epochs=4),),
    ),
]

ALL_CASES = HEADLINE_CASES + UNTUNED_CASES
