"""No validation or test input is trained on, by a comparison of the inputs' bytes."""

from pathlib import Path

import keras
import numpy as np
import pytest

import archsweep
from archsweep import Examples, InputError, RowRoles, Scaling, Shapes, Task
from archsweep.data.splits import Splits


def list_inputs(examples):
    steps = examples.step_counts if examples.inputs.ndim > 2 else [None] * len(examples)
    return [row[:count].tobytes() for row, count in zip(examples.inputs, steps, strict=True)]


def split_task(plan_trials, task, seed=0, fold=0, **training):
    trial = plan_trials(task, "gru" if training else "dense", **training)[0]
    return Splits(trial.task, seed, fold), trial.training.value


@pytest.mark.parametrize("name", ["cycle", "parity", "addition", "s5"])
def test_generated_splits_are_disjoint_and_keep_their_sizes(plan_trials, name):
    splits, _ = split_task(plan_trials, {"name": name, "samples": 4000, "split": [0.7, 0.15, 0.15]})
    inputs = [set(list_inputs(examples)) for examples in splits.by_name.values()]
    assert len(set.union(*inputs)) == sum(map(len, inputs))
    sizes = [len(splits.by_name[split]) for split in ("train", "val", "test")]
    assert sizes == pytest.approx([2800, 600, 600], abs=10)


@pytest.mark.parametrize("training", [{"fresh": True}, {"curriculum": [3, 6]}])
def test_draws_and_further_splits_exclude_each_other(plan_trials, training):
    task = {"name": "parity", "samples": 2000, "max_length": 10, "test_lengths": [2, 9]}
    splits, training = split_task(plan_trials, task, epochs=3, **training)
    epochs = [splits.draw_epoch(training, epoch) or splits.train for epoch in range(3)]
    assert {len(examples) for examples in epochs} == {len(splits.train)}
    trained = {one for examples in epochs for one in list_inputs(examples)}
    assert trained - set(list_inputs(splits.train))
    for name in "val", "test", "length=9":
        assert trained.isdisjoint(list_inputs(splits.by_name[name]))
    assert len(splits.by_name["length=9"]) == 500
    (name, is_trained), *others = splits.find_trained_rows(training, 3).items()
    assert (name, others) == ("length=2", [])
    assert list(is_trained) == [one in trained for one in list_inputs(splits.by_name[name])]


def test_each_seed_draws_its_data_unless_data_seed_is_given(plan_trials):
    def count_distinct(**settings):
        task = {"name": "addition", "samples": 100, "test_lengths": [40], **settings}
        splits = [split_task(plan_trials, task, seed, epochs=1)[0] for seed in (0, 1, 0)]
        pairs = ((one.dataset, one.by_name["length=40"]) for one in splits)
        return [len({one.inputs.tobytes() for one in group}) for group in zip(*pairs, strict=True)]

    assert (count_distinct(), count_distinct(data_seed=3)) == ([2, 2], [1, 1])


def test_unseen_split_counts_everything_that_was_trained_on(plan_trials):
    task = {"name": "cycle", "samples": 600, "max_n": 4, "max_swaps": 6, "allow_overlap": True}
    splits, training = split_task(plan_trials, task, fresh=True)
    trained = {one for epoch in range(3) for one in list_inputs(splits.draw_epoch(training, epoch))}
    expected = [one not in trained for one in list_inputs(splits.by_name["test"])]
    assert list(splits.select_test_subsets(training, 3)["unseen"]) == expected
    assert 0 < sum(expected) < len(expected)


def test_task_with_few_inputs_is_split_by_row_and_reported(trained_keys, tmp_path):
    task = {"name": "addition", "bits": 3, "samples": 300}
    results = archsweep.run({"tasks": [task], "models": ["dense"]}, tmp_path)
    assert list(results.trials["test_overlap"]) == [1]
    assert "too few distinct inputs" in (tmp_path / "leaderboard.md").read_text()


class CoinFlips(Task):
    """Samples 300 rows with random labels, with replacement."""

    def shapes(self):
        return Shapes("label", features=16)

    def draw(self, rng, count):
        pool = np.random.default_rng(1)
        return Examples(pool.normal(size=(300, 16)), pool.integers(2, size=300))[
            rng.integers(300, size=count)
        ]


def test_repeated_coin_flips_score_at_chance(trained_keys):
    task = {"name": CoinFlips, "samples": 3000, "grid": {"allow_overlap": [False, True]}}
    study = {"seeds": 4, "tasks": [task], "models": ["dense"], "training": {"learning_rate": 0.01}}
    accuracy = archsweep.run(study).trials.groupby("allow_overlap")["accuracy"].mean()
    assert accuracy["false"] == pytest.approx(0.5, abs=0.1)
    assert accuracy["true"] > 0.95


class Rows(Task):
    """600 rows with 2% positives, in groups of 5, with 3 rows for each time."""

    role_names: tuple[str, ...] = ()
    positive_count: int = 12

    def shapes(self):
        return Shapes("label", features=1)

    def draw(self, rng, count):
        return self.dataset()[:count]

    def dataset(self):
        labels = np.arange(600) % (600 // self.positive_count) == 0
        return Examples(np.arange(600.0)[:, None] % 590, labels)

    def roles(self):
        rows = np.arange(600)
        roles = {"groups": rows // 5, "times": rows // 3, "is_test": rows >= 501}
        return RowRoles(**{name: roles[name] for name in self.role_names})


@pytest.mark.parametrize("folds", [{}, {"folds": 3}])
@pytest.mark.parametrize(
    "role_names", [(), ("groups",), ("times",), ("is_test",), ("groups", "times", "is_test")]
)
def test_roles_constrain_the_split(plan_trials, role_names, folds):
    for trial in plan_trials(Rows(role_names=role_names, **folds), "dense", seeds=2):
        train, val, test = rows = Splits(trial.task, trial.seed, trial.fold).rows
        for values in [one % 590 for one in rows], [one // 5 for one in rows]:
            assert len(set(np.concatenate(values))) == sum(len(set(one)) for one in values)
            if "groups" not in role_names:
                break
        assert all((one % 50 == 0).any() for one in rows)
        if "times" in role_names:
            assert train.max() // 3 < val.min() // 3 <= val.max() // 3 < test.min() // 3
        if "is_test" in role_names:
            assert list(test) == list(range(501, 600))


def test_split_without_a_positive_is_rejected(plan_trials):
    with pytest.raises(InputError, match=r"only one class.* 2 positive"):
        plan_trials(Rows(positive_count=2, folds=5), "dense")


class RarePositives(Task):
    def shapes(self):
        return Shapes("label", features=2)

    def draw(self, rng, count):
        inputs = rng.normal(size=(count, 2))
        return Examples(inputs, rng.random(count) < 1 / (1 + np.exp(5.5 - 1.5 * inputs[:, 0])))


def test_exported_probabilities_have_the_real_class_frequency(run_cli):
    model = {"name": "dense", "hidden": []}
    training = {"learning_rate": 0.01, "batch_size": 256}
    study = {"tasks": [RarePositives(samples=20_000)], "models": [model], "training": training}
    (trial,) = archsweep.run(study, "o").trials.itertuples()
    assert run_cli("export", "o", "--out", "m.keras")[0] == 0
    examples = RarePositives().draw(np.random.default_rng(5), 100_000)
    probabilities = np.asarray(keras.saving.load_model(Path("m.keras"))(examples.inputs))
    assert probabilities.mean() == pytest.approx(examples.targets.mean(), rel=0.2)
    assert trial.odds_correction > 50
    assert trial.threshold < 0.5


class Images(Task):
    """(4, 3, 2) images. Their class is the brighter channel."""

    def shapes(self):
        return Shapes("label", features=6, length=4, step_shape=(3, 2))

    def draw(self, rng, count):
        images = rng.uniform(0, 255, (count, 4, 3, 2)).astype("float32")
        return Examples(images, images.sum(axis=(1, 2)).argmax(axis=1))

    def scaling(self, train):
        return Scaling(np.full(2, 128.0), np.full(2, 74.0))


def build_convolution(shapes):
    layers = keras.layers.Conv2D(1, 1), keras.layers.GlobalAveragePooling2D()
    return keras.Sequential([keras.Input(shapes.input_shape), *layers])


def test_images_reach_each_model_and_its_export(run_cli):
    models = [build_convolution, "dense", {"name": "gru", "units": 8}]
    training = {"learning_rate": 0.01, "epochs": 8}
    study = {"tasks": [Images(samples=1000)], "models": models, "training": training}
    trials = archsweep.run(study, "o").trials
    assert trials["accuracy"].min() > 0.85, list(trials["reason"])
    for name in trials["architecture"]:
        status, _, stderr = run_cli("export", "o", "--architecture", name, "--out", "m.keras")
        assert status == 0, stderr
