from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archsweep import Examples, InputError, Scaling, Shapes, Task
from archsweep.data.datasets import compute_data_digest
from archsweep.data.splits import Splits
from archsweep.data.validation import check_scaling, validate_examples
from archsweep.engine.common.data_loader import DataLoader
from archsweep.engine.common.pages import Lanes, Rows
from archsweep.engine.selection import load_engine, select_engine
from archsweep.testing import check_task

LABEL, CLASS, REAL = Shapes("label", 2), Shapes("class", 2, outputs=3), Shapes("real", 2, outputs=2)
SYMBOLS = Shapes("symbols", 1, length=2, outputs=3, per_step=1)
FLAT, SEQUENCES = np.ones((3, 2)), np.array([[[1], [1]], [[1], [0]], [[1], [1]]])
STEP_TARGETS, LENGTHS = np.ones((3, 2), int), np.array([2, 1, 2])


def create_task_class(task_shapes, draw_function, **methods):
    methods |= {"shapes": lambda _: task_shapes, "draw": lambda _, *args: draw_function(*args)}
    return type("UserTask", (Task,), {"__module__": __name__, **methods})


def draw_labels(rng, count):
    return Examples(rng.random((count, 2)), rng.integers(2, size=count))


@pytest.mark.parametrize(
    ("shapes", "examples", "message"),
    [
        (LABEL, (FLAT, [0, 1, 0]), "expected archsweep.Examples, received tuple"),
        (LABEL, Examples(FLAT, [1, 1, 2]), r"targets .* 0\.\.1, but row 2 has 2"),
        (LABEL, Examples(FLAT, [1, -1, -1]), "targets .* row 1 has -1"),
        (LABEL, Examples(FLAT, [0, 0.5, 1]), "targets .* row 1 has 0.5"),
        (LABEL, Examples(FLAT, ["a", "b", "a"]), "targets .* must be numbers"),
        (LABEL, Examples(FLAT, [0, 1]), r"targets .* expected the shape \(3,\)"),
        (LABEL, Examples([[1, 2], [3]], [0, 1]), "inputs must be one array"),
        (LABEL, Examples([[0, 0], [0, np.nan]], [0, 1]), r"inputs .* row 1 has nan at index \[1\]"),
        (LABEL, Examples([[0, 1e39], [0, 0]], [0, 1]), "inputs .* float32, but row 0"),
        (LABEL, Examples(FLAT, [0, 1, 0], LENGTHS), r"shapes\(\).length is None"),
        (LABEL, Examples(FLAT, [0, 1, 0], fields={"size": [1]}), "'size'.* expected 3 rows"),
        (replace(LABEL, indices=1), Examples(FLAT, [0, 1, 0]), "indices .* row 0 has 1"),
        (CLASS, Examples(FLAT, [1, 3, 2]), r"0\.\.2, but row 1 has 3"),
        (CLASS, Examples(FLAT, np.eye(3)), "expected the shape"),
        (REAL, Examples(FLAT, FLAT * [[1], [1], [np.inf]]), "targets .* row 2 has inf"),
        (REAL, Examples(FLAT, FLAT, None, [True] * 3), "target_mask: expected the shape"),
        (REAL, Examples(FLAT, FLAT, None, FLAT / 2), "target_mask .* row 0 has 0.5"),
        (SYMBOLS, Examples(SEQUENCES, STEP_TARGETS, [2, 0, 2]), "lengths .* row 1 has 0"),
        (SYMBOLS, Examples(SEQUENCES, STEP_TARGETS, [2, 1, 3]), "lengths .* row 2 has 3"),
        (SYMBOLS, Examples(SEQUENCES, STEP_TARGETS, [2, 1, 1]), "inputs must be zero .* row 2"),
        (SYMBOLS, Examples(SEQUENCES, STEP_TARGETS, LENGTHS, STEP_TARGETS), "false past .* row 1"),
        (SYMBOLS, Examples(SEQUENCES, STEP_TARGETS * -100, LENGTHS), "row 0 has -100"),
    ],
)
def test_invalid_examples_name_field_and_first_row(shapes, examples, message):
    with pytest.raises(InputError, match=message):
        validate_examples(shapes, examples)


@pytest.mark.parametrize("placeholder", [-100, np.nan])
@pytest.mark.parametrize("mask", [None, [[1, 1], [1, 0], [1, 1]]])
def test_unscored_targets_become_zero(placeholder, mask):
    targets = np.array([[2, 1], [1, placeholder], [0, 2]])
    examples = validate_examples(SYMBOLS, Examples(SEQUENCES, targets, LENGTHS, mask))
    assert examples.targets.tolist() == [[2, 1], [1, 0], [0, 2]]
    assert (examples.targets.dtype.kind, examples.target_mask.dtype) == ("i", bool)
    assert np.argwhere(~examples.target_mask).tolist() == [[1, 1]]
    assert targets[1, 1] != 0


def test_last_axis_of_size_one_is_optional():
    assert validate_examples(LABEL, Examples(FLAT, np.ones((3, 1)))).targets.shape == (3,)
    assert validate_examples(Shapes("real", 2), Examples(FLAT, np.ones(3))).targets.shape == (3, 1)


def test_shapes_converts_numpy_integers():
    shapes = Shapes("symbols", *np.array([2, 3, 4, 1, 5]))
    assert repr(shapes) == repr(Shapes("symbols", 2, 3, 4, 1, 5))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("binary", 2), "kind must be one of"),
        (("real", 2.5), "features"),
        (("real", 2, 0), "length"),
        (("class", 2), "outputs .* at least 2"),
        (("label", 2, None, 2), "outputs must be 1"),
        (("bits", 2, None, 1, 1), "per_step requires a length"),
        (("symbols", 2, 4, 3), "requires per_step"),
    ],
)
def test_invalid_shapes_name_field(arguments, message):
    with pytest.raises(InputError, match=message):
        Shapes(*arguments)


@pytest.mark.parametrize(
    ("shapes", "scaling", "message"),
    [
        (REAL, Scaling(0, np.array([1, 0])), "input_scale must be positive, but row 1"),
        (REAL, Scaling(np.array([np.nan, 0]), 1), "input_mean must not be NaN"),
        (REAL, Scaling(np.zeros(3), 1), "input_mean: the shape"),
        (REAL, Scaling(0, 1, 0), "both target_mean and target_scale"),
        (LABEL, Scaling(0, 1, 0, 1), "cannot scale targets"),
    ],
)
def test_invalid_scaling_names_field(shapes, scaling, message):
    with pytest.raises(InputError, match=message):
        check_scaling(shapes, scaling, Examples(FLAT, FLAT))


def draw_invalid_labels(rng, count):
    return Examples(rng.random((count, 2)), np.arange(count) % 2 + 1)


@pytest.mark.parametrize(
    ("draw", "methods", "message"),
    [
        (draw_invalid_labels, {}, "row 1 has 2"),
        (lambda rng, _: draw_labels(rng, 7), {}, "returned 7 examples instead of"),
        (draw_labels, {"scaling": lambda *_: Scaling(0, 0)}, "input_scale"),
        (draw_labels, {"baselines": lambda *_: {"rule": np.ones(2)}}, "baseline 'rule'"),
    ],
)
def test_invalid_task_fails_planning_and_contract(plan_trials, draw, methods, message):
    task_class = create_task_class(LABEL, draw, **methods)
    with pytest.raises(InputError, match=message):
        plan_trials({"name": task_class, "samples": 40}, "dense")
    with pytest.raises(AssertionError, match=message):
        check_task(task_class(samples=40))


def test_split_without_scored_target_is_rejected(plan_trials):
    def draw(rng, count):
        return replace(draw_labels(rng, count), target_mask=np.arange(count) == 0)

    with pytest.raises(InputError, match=r"target_mask selects no target in the \w+ split"):
        plan_trials({"name": create_task_class(LABEL, draw), "samples": 40}, "dense")


class InvalidAtLength(Task):
    length: int = 4
    samples: int = 20

    def shapes(self):
        return Shapes("label", 1, self.length)

    def sized(self, shortest, longest):
        return self.replace(length=longest)

    def draw(self, rng, count):
        return Examples(rng.random((count, self.length, 1)), np.full(count, self.length % 4))


def test_further_splits_and_curricula_are_validated(plan_trials):
    with pytest.raises(InputError, match=r"the split length=6: targets .* row 0 has 2"):
        plan_trials({"name": InvalidAtLength, "test_lengths": [6]}, "gru")
    with pytest.raises(InputError, match=r"curriculum length 3: targets .* row 0 has 3"):
        plan_trials(InvalidAtLength, "gru", curriculum=[3])


class ExamplesLoader(DataLoader):
    def _create_layout(self, examples, reference):
        return examples


def test_fresh_draws_are_validated(plan_trials):
    def draw(rng, count):
        return (draw_invalid_labels if count == 28 else draw_labels)(rng, count)

    task = {"name": create_task_class(LABEL, draw), "samples": 40}
    (trial,) = plan_trials(task, "dense", fresh=True)
    with pytest.raises(InputError, match="row 1 has 2"):
        ExamplesLoader(trial).shuffle_epoch(trial, 0)


def test_balanced_weight_counts_scored_labels_only(plan_trials):
    def draw(rng, count):
        return replace(draw_labels(rng, count), target_mask=rng.random(count) < 0.5)

    (trial,) = plan_trials({"name": create_task_class(LABEL, draw), "samples": 2000}, "dense")
    assert ExamplesLoader(trial).positive_weight == pytest.approx(1, abs=0.2)


def test_planning_draws_no_built_in_task(plan_trials, monkeypatch):
    monkeypatch.setattr("archsweep_tasks.permutations.cycle.Cycle.draw", None)
    assert len(plan_trials({"name": "cycle", "samples": 50, "data_seed": 1}, "gru")) == 1


def test_data_digest_follows_data_under_one_key(plan_trials):
    state = {"offset": 0}

    def draw(rng, count):
        return Examples(rng.random((count, 2)) + state["offset"], np.arange(count) % 2)

    (trial,) = plan_trials({"name": create_task_class(LABEL, draw), "samples": 20}, "dense")
    before = compute_data_digest(trial.task)
    assert compute_data_digest(trial.task) == before
    state["offset"] = 1
    assert compute_data_digest(trial.task) != before


@given(st.integers(0, 10**6), st.integers(1, 9), st.booleans(), st.booleans())
def test_weights_of_masked_real_targets_average_scored_elements(seed, size, per_step, is_packed):
    rng, shapes = np.random.default_rng(seed), Shapes("real", 1, 3, 2, int(per_step))
    targets = rng.random((9, shapes.output_size))
    mask = rng.random(targets.shape) < 0.5
    mask[:, 0] = True
    examples = validate_examples(shapes, Examples(np.ones((9, 3, 1)), targets, None, mask))
    layout = Lanes(examples, shapes, 1, None) if is_packed else Rows(examples, shapes, 1)
    batches = layout.make_batches(np.arange(9), size)
    means = (batches.targets * batches.weights).sum(axis=(1, 2))
    expected = [targets[i : i + size][mask[i : i + size]].mean() for i in range(0, 9, size)]
    np.testing.assert_allclose(means, expected, rtol=1e-5)


def test_engines_agree_on_real_targets_masked_by_column(plan_trials):
    def draw(rng, count):
        inputs, mask = rng.random((count, 2)), rng.random((count, 2)) < [0.9, 0.4]
        return Examples(inputs, np.where(mask, inputs + 5, np.nan), target_mask=mask.astype(int))

    task, model = {"name": create_task_class(REAL, draw), "samples": 100}, {"name": "dense"}
    trials = plan_trials(task, model, epochs=3, grid={"engine": ["auto", "keras"]}, solo=True)
    assert [select_engine(trial).engine for trial in trials] == ["native", "keras"]
    native, keras = (next(iter(load_engine(trial).train([trial]))) for trial in trials)
    np.testing.assert_allclose(native.curve, keras.curve, rtol=1e-4)
    for result in (native, keras):
        assert result.scores["loss"] == pytest.approx(result.scores["mse"], rel=1e-4)
    assert not np.isnan(Splits(trials[0].task, 0, 0).train.targets).any()
