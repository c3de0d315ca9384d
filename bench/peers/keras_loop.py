"""A loop around Keras' `fit`, standalone or inside Optuna's grid search."""

import keras
import numpy as np
from keras import layers
from plugin_model import build_plugin_model
from protocol import JOB, Split, TrialTimer, compute_positive_weight, load_splits, print_records

_compiled_models: dict[str, keras.Model] = {}


def build_model(trial: dict, train: Split) -> tuple[keras.Model, keras.Loss | str]:
    """Return the model of `trial` for the shapes of `train`, and its loss."""
    input_shape = train.inputs.shape[1:]
    if trial["model"] == "plugin":
        model = build_plugin_model(input_shape, train.targets.shape[1])
        return model, keras.losses.BinaryCrossentropy(from_logits=True)
    if trial["model"] == "dense":
        widths = *trial["hidden"], train.targets.shape[1]
        stack = [layers.Dense(width, "relu") for width in widths]
        return keras.Sequential([keras.Input(input_shape), *stack]), "mse"
    inputs = keras.Input(input_shape)
    mask = keras.ops.any(keras.ops.not_equal(inputs, 0), axis=-1)
    x = layers.Dense(16)(inputs)
    for index in range(trial["layers"]):
        if index:
            x = layers.Dropout(0.2)(x)
        is_last = index + 1 == trial["layers"]
        gru = layers.GRU(trial["units"], return_sequences=not is_last, **JOB.get("gru", {}))
        x = gru(x, mask=mask)
    model = keras.Model(inputs, layers.Dense(1)(x))
    return model, keras.losses.BinaryCrossentropy(from_logits=True)


def reset_model(model: keras.Model, weights: list[np.ndarray]) -> None:
    """Assign `weights` to the compiled `model`, and zero its optimizer's state."""
    model.set_weights(weights)
    for variable in model.optimizer.variables:
        if variable is not model.optimizer.learning_rate:
            variable.assign(keras.ops.zeros_like(variable))


def train_trial(trial: dict) -> float:
    """Train and record `trial`, and return its final validation loss."""
    timer = TrialTimer(trial)
    keras.utils.set_random_seed(trial["seed"])
    splits = load_splits(trial["seed"])
    train = splits["train"]
    model, loss = build_model(trial, train)
    # A configuration is compiled once, and reset for each further seed.
    configuration = repr({name: value for name, value in trial.items() if name != "seed"})
    is_compiled = configuration in _compiled_models
    if is_compiled:
        reset_model(_compiled_models[configuration], model.get_weights())
        model = _compiled_models[configuration]
    else:
        model.compile(keras.optimizers.Adam(trial["learning_rate"]), loss, **JOB["compile"])
        _compiled_models.clear()
        _compiled_models[configuration] = model

    def create_data_arguments(split: Split) -> dict[str, np.ndarray]:
        arguments = {"x": split.inputs, "y": split.targets}
        if split.targets.ndim == 1:
            weights = np.where(split.targets, compute_positive_weight(train.targets), 1)
            arguments["sample_weight"] = weights.astype("float32")
        return arguments

    evaluation_batch_size = 500 if train.inputs.ndim == 3 else 2000
    timer.record_overhead()
    history = model.fit(
        **create_data_arguments(train),
        batch_size=trial["batch_size"],
        epochs=trial["timed_epochs"],
        validation_data=tuple(create_data_arguments(splits["val"]).values()),
        validation_batch_size=evaluation_batch_size,
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: timer.record_epoch())],
        verbose=0,
    )
    if not is_compiled:  # the first epoch includes the compilation
        first_seconds, *later_seconds = timer.record.epoch_seconds
        mean_seconds = float(np.mean(later_seconds))
        timer.record.epoch_seconds[0] = mean_seconds
        if not JOB.get("compile_once"):  # otherwise it must not be extrapolated to other trials
            timer.record.overhead_seconds += first_seconds - mean_seconds
    test_data = create_data_arguments(splits["test"])
    timer.record_test_loss(model.evaluate(**test_data, batch_size=evaluation_batch_size, verbose=0))
    return history.history["val_loss"][-1]


def search_with_optuna(trials: list[dict]) -> None:
    """Train `trials` as an Optuna grid search over their indices."""
    import optuna

    indices = list(range(len(trials)))
    study = optuna.create_study(sampler=optuna.samplers.GridSampler({"index": indices}))
    study.optimize(lambda trial: train_trial(trials[trial.suggest_categorical("index", indices)]))


if JOB.get("optuna"):
    search_with_optuna(JOB["trials"])
else:
    for job_trial in JOB["trials"]:
        train_trial(job_trial)
print_records()
