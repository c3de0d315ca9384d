"""The model that trains is the one that the user wrote, or the trial fails with the cause."""

import keras
import numpy as np
import pytest
from keras import layers, ops

from archsweep import Builder, Shapes
from archsweep.core.builder import FunctionBuilder
from archsweep.core.training import Training
from archsweep.engine.keras.fast_paths import check_fast_paths
from archsweep.engine.keras.model_building import build_model
from archsweep.engine.keras.outputs import OutputType, detect_output_type
from archsweep.engine.selection import select_engine
from archsweep.execution.worker import train_trials
from archsweep_models.dense import Dense
from archsweep_models.recurrent import GRU

CLASSES, LABEL = Shapes("class", 4, outputs=3), Shapes("label", 4)


def create_builder(head):
    def build(shapes):
        inputs = keras.Input((4,))
        return keras.Model(inputs, head(layers.Dense(5, "relu")(inputs), shapes.outputs))

    return build


def detect(function, shapes, **training):
    builder = FunctionBuilder(function=function, arguments={})
    model = build_model(builder, shapes)
    return detect_output_type(builder, model, shapes, Training(**training), None)


def average_heads(x, units):
    return layers.Average()([layers.Dense(units, "softmax")(x) for _ in range(2)])


@pytest.mark.parametrize(
    ("shapes", "head", "expected"),
    [
        (CLASSES, lambda x, n: layers.Dense(n, kernel_initializer="zeros")(x), "logits"),
        (CLASSES, lambda x, n: layers.Dense(n, "log_softmax")(x), "logits"),
        (CLASSES, lambda x, n: 30 * ops.tanh(layers.Dense(n)(x) / 30), "logits"),
        (CLASSES, lambda x, n: layers.Lambda(ops.softmax)(layers.Dense(n)(x)), "predictions"),
        (CLASSES, average_heads, "predictions"),
        (LABEL, lambda x, n: 0.01 * layers.Dense(n)(x), "logits"),
        (LABEL, lambda x, n: layers.Dense(n, trainable=False)(0.1 * ops.tanh(x)), "logits"),
        (LABEL, lambda x, n: 1 / (1 + ops.exp(-layers.Dense(n)(x))), "predictions"),
        (LABEL, lambda x, n: layers.Dense(n, "log_sigmoid")(x), "log-probabilities"),
    ],
)
def test_output_type_follows_from_behavior(shapes, head, expected):
    assert detect(create_builder(head), shapes) is OutputType(expected)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_ambiguous_head_needs_an_explicit_loss(activation):
    function = create_builder(lambda x, units: layers.Dense(units, activation)(x))
    with pytest.raises(ValueError, match="neither logits nor probabilities"):
        detect(function, LABEL)
    assert detect(function, LABEL, loss="mean_squared_error") is OutputType.PREDICTIONS


class Subclassed(keras.Model):
    """Its head is declared first."""

    def __init__(self, postprocess, **kwargs):
        super().__init__(**kwargs)
        self.head, self.body = layers.Dense(3), layers.Dense(5, "relu")
        self.postprocess = postprocess

    def call(self, x, training=False):
        return self.postprocess(self.head(self.body(x)), training)


class OwnTrainStep(Subclassed):
    def train_step(self, *arguments):
        raise NotImplementedError


def test_declaration_order_does_not_matter():
    assert detect(lambda _: Subclassed(lambda x, _: x), CLASSES) is OutputType.LOGITS


def build_two_inputs(shapes):
    inputs = [keras.Input((2,)), keras.Input((2,))]
    return keras.Model(inputs, layers.Dense(3)(ops.concatenate(inputs, 1)))


def build_stateful(shapes):
    rnn = layers.GRU(3, stateful=True)
    return keras.Sequential([keras.Input((4,), batch_size=8), layers.Reshape((4, 1)), rnn])


def build_float16(shapes):
    return keras.Sequential([layers.Dense(3, dtype="mixed_float16")])


def build_unseeded(shapes):
    scale = np.random.default_rng().normal()
    return Subclassed(lambda x, _: x * scale)


@pytest.mark.parametrize(
    ("builder", "message"),
    [
        (build_two_inputs, "has 2 inputs"),
        (create_builder(lambda x, n: [layers.Dense(n)(x), layers.Dense(n)(x)]), "of 2 outputs"),
        (lambda _: Subclassed(lambda x, _: {"a": x, "b": x}), "dict of 2 outputs"),
        (build_stateful, "stateful=True"),
        (build_float16, "loss_scale_factor"),
        (build_unseeded, "two builds with the same seed"),
        (lambda _: OwnTrainStep(None), "overrides train_step"),
        (lambda _: Subclassed(lambda x, t: x if t else ops.softmax(x)), "with training=True"),
        (lambda _: Subclassed(lambda x, _: x + keras.random.normal((3,))), "SeedGenerator"),
        (lambda _: Subclassed(lambda x, _: x + np.random.random()), "two calls"),  # noqa: NPY002
    ],
)
def test_unsupported_model_fails_with_the_cause(plan_trials, create_task, builder, message):
    (result,) = train_trials(plan_trials(create_task("class"), builder))
    assert (result.status, message in result.reason) == ("failed", True), result.reason


def test_global_dtype_policy_stays_with_its_model():
    def build_plain(shapes):
        return keras.Sequential([layers.Dense(3)])

    def build_half(shapes):
        keras.mixed_precision.set_global_policy("mixed_bfloat16")
        return build_plain(shapes)

    builders = (FunctionBuilder(function=one, arguments={}) for one in (build_half, build_plain))
    dtypes = [build_model(builder, CLASSES).layers[0].compute_dtype for builder in builders]
    assert dtypes == ["bfloat16", "float32"]


def test_constants_are_drawn_for_each_seed(plan_trials, create_task, monkeypatch):
    def build(shapes):
        projection = np.random.normal(size=(4, 2)).astype("float32")  # noqa: NPY002
        inputs = keras.Input((4,))
        return keras.Model(inputs, layers.Dense(3)(ops.matmul(inputs, projection)))

    trials = plan_trials(create_task("class"), build, seeds=2, epochs=1, batch_size=48)
    _, after_other_seed = train_trials(trials)
    monkeypatch.setattr("archsweep.engine.keras.compiled_model._model_cache", {})
    (alone,) = train_trials(trials[1:])
    assert after_other_seed.scores == alone.scores != {}


class ZeroInputGRU(GRU):
    def answers(self, x, mask, shapes):
        return super().answers(x * 0.0, mask, shapes)


class SoftplusDense(Dense):
    def build(self, shapes):
        hidden = layers.Dense(2, "softplus")
        return keras.Sequential([layers.Flatten(), hidden, layers.Dense(shapes.output_size)])


@pytest.mark.parametrize("builder", [ZeroInputGRU, SoftplusDense])
def test_subclass_inherits_no_description(plan_trials, builder):
    (trial,) = plan_trials("addition", builder)
    selection, value, shapes = select_engine(trial), trial.model.value, trial.shapes
    assert (selection.engine, selection.template) == ("keras", None)
    assert value.start(shapes, np.random.default_rng(0)) is None
    assert (value.packed(shapes), value.flops(shapes, 1)) == (None, None)


def test_declared_inheritance_is_checked_against_build(plan_trials):
    class SameGRU(GRU, inherit_description=True):
        pass

    class WrongGRU(GRU, inherit_description=True):
        def answers(self, x, mask, shapes):
            return super().answers(x * 0.0, mask, shapes)

    same, wrong = plan_trials({"name": "addition", "bits": 3}, SameGRU, WrongGRU)
    assert select_engine(same).engine == "native"
    check_fast_paths(same)
    with pytest.raises(ValueError, match="differ from those of build"):
        check_fast_paths(wrong)


def test_inherited_own_activation_is_not_trusted():
    class Base(Builder):
        activation: str

        def build(self, shapes):
            return keras.Sequential([layers.Dense(3, self.activation)])

        def own_activation(self):
            return self.activation == "linear"

    class Child(Base):
        pass

    def detect_builder(builder):
        return detect_output_type(builder, build_model(builder, CLASSES), CLASSES, Training(), None)

    assert detect_builder(Base(activation="linear")) is OutputType.PREDICTIONS
    assert detect_builder(Child(activation="softmax")) is OutputType.PREDICTIONS
    with pytest.raises(ValueError, match="inherits own_activation"):
        detect_builder(Child(activation="linear"))
