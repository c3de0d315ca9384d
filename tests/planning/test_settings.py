from datetime import date
from enum import Enum
from pathlib import Path

import numpy as np
import pytest

from archsweep import Examples, InputError, Shapes, Task
from archsweep.core.settings import Settings
from archsweep.engine.selection import load_engine
from archsweep.planning.plan import create_plan
from archsweep.planning.study_file import load_study


def plan_study(overrides=None, **sections):
    return create_plan(load_study({"tasks": ["addition"], "models": ["gru"]} | sections, overrides))


class Color(Enum):
    RED, BLUE = 1, 2


class Noise(Settings):
    level: float = 0


class FixedData(Task):
    path: Path = Path("data.txt")
    day: date = date(2020, 1, 1)
    color: Color = Color.RED
    noise: Noise = Noise()
    groups: tuple[tuple[int, ...], ...] = ()

    def shapes(self):
        return Shapes("label", 1, 2)

    def draw(self, rng, count):
        return Examples(rng.random((count, 2, 1)), np.arange(count) % 2)

    def dataset(self):
        return self.draw(np.random.default_rng([*f"{self.path}{self.day}".encode()]), 20)


class SeededData(FixedData):
    def dataset(self):
        return self.draw(np.random.default_rng(self.data_seed), self.samples)


def surprise(y_true, y_pred):
    return y_true - y_pred


def build_model(shapes, architecture=0, recall=0, val_f1=0, surprise=0, best_epoch=0, rank=0):
    raise NotImplementedError


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"training": {"positive_weight": 2}}, "training: positive_weight has no effect"),
        ({"tasks": ["s5"], "training": {"grid": {"threshold": [0.2]}}}, "threshold has no effect"),
        (
            {"tasks": ["cycle", {"name": "parity", "training": {"threshold": 0.2}}]},
            r"tasks entry 2 \(parity\): training: threshold has no effect",
        ),
        (
            {
                "tasks": ["cycle", "parity"],
                "models": [
                    "gru",
                    {"name": "rnn", "tasks": "parity", "training": {"threshold": 0.2}},
                ],
            },
            r"models entry 2 \(rnn\): training: threshold has no effect",
        ),
        ({"training": {"decay_share": 0.5}}, "decay_share has no effect"),
        ({"training": {"cohort": 2, "curriculum": [2]}}, "cohort has no effect"),
        ({"training": {"patience": 20, "restore_best": False}}, "patience has no effect"),
        ({"tasks": [{"name": "cycle", "folds": 3, "split": [0.6, 0.2, 0.2]}]}, "split has no"),
        ({"tasks": [{"name": FixedData, "samples": 50}]}, "samples has no effect"),
        ({"tasks": [{"name": FixedData, "data_seed": 1}]}, "data_seed has no effect"),
        ({"tasks": [{"name": "cycle", "test_samples": 9}]}, "test_samples has no effect"),
        ({"tasks": [{"name": "cycle", "tests": {"a": {"samples": 9}}}]}, "tests.a: samples has no"),
        (
            {"tasks": [{"name": "table", "path": "a.npz", "target": "y", "missing": "drop"}]},
            "missing has no effect",
        ),
        ({"search": {"keep": 0.5}}, "search: keep has no effect"),
        ({"search": {"sample_seed": 1}}, "sample_seed has no effect"),
        ({"search": {"halving": [20]}}, "halving has no effect"),
        ({"search": {"exclude": [{"units": 3}]}}, "{units=3} matches nothing"),
        ({"search": {"exclude": [{"units": 3}], "sample": 1}}, "matches nothing"),
        (
            {"training": {"clip_norm": 1, "optimizer_settings": {"clipvalue": 1}}},
            "clip_norm conflicts with optimizer_settings.clipvalue",
        ),
        (
            {"training": {"weight_decay": 0, "optimizer_settings": {"weight_decay": 0.1}}},
            "weight_decay conflicts",
        ),
        ({"training": {"optimizer_settings": {"learning_rate": 1}}}, "write learning_rate"),
        ({"training": {"optimizer_settings": {"decay": 1}}}, "ignores decay"),
        ({"training": {"loss": "sparse_categorical_crossentropy"}}, "loss: sparse_categorical"),
        ({"training": {"optimizer": "OptimizerMap"}}, "unknown optimizer"),
        ({"training": {"metrics": [surprise, surprise]}}, "both write the column surprise"),
        ({"training": {"metrics": [{"name": surprise, "direction": "up"}]}}, "direction = up"),
    ],
)
def test_setting_without_effect_is_rejected_by_name(sections, message):
    with pytest.raises(InputError, match=message):
        plan_study(**sections)


@pytest.mark.parametrize(
    ("sections", "trial_count"),
    [
        ({"tasks": ["parity", "cycle"], "training": {"positive_weight": 2}}, 2),
        ({"training": {"decay_share": 0.5, "grid": {"schedule": ["constant", "cosine"]}}}, 2),
        ({"tasks": [{"name": SeededData, "samples": 50, "data_seed": 1}]}, 1),
        (
            {
                "models": ["rnn", {"name": "gru", "grid": {"units": range(1, 99)}}],
                "search": {"sample": 1, "exclude": [{"units": 98}, {"model": "rnn"}]},
            },
            1,
        ),
    ],
)
def test_setting_with_effect_in_one_trial_is_accepted(sections, trial_count):
    assert len(plan_study(**sections).trials) == trial_count


def test_override_none_removes_setting():
    plan = plan_study(
        dict.fromkeys(["training.decay_share", "search.keep", "tasks.cycle.test_samples"]),
        tasks=[{"name": "cycle", "test_samples": 9}],
        training={"decay_share": 0.5},
        search={"keep": 0.5},
    )
    assert plan.trials[0].training.value.model_fields_set == set()


def test_restore_best_takes_effect_without_patience(plan_trials):
    task, grid = {"name": "cycle", "samples": 60}, {"restore_best": [None, True]}
    trials = plan_trials(task, "dense", epochs=30, learning_rate=0.05, grid=grid)
    last, best = (next(iter(load_engine(trial).train([trial]))) for trial in trials)
    losses = last.curve[:, 1]
    assert losses.min() < losses[-1]
    assert [last.scores["val_loss"], best.scores["val_loss"]] == pytest.approx(
        [losses[-1], losses.min()]
    )


def test_default_given_explicitly_changes_key_of_model_that_may_compile(plan_trials):
    implicit = plan_trials("cycle", "gru", build_model)
    explicit = plan_trials("cycle", "gru", build_model, learning_rate=0.001)
    assert [a.key == b.key for a, b in zip(implicit, explicit, strict=True)] == [True, False]


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_direction_comes_from_user_or_registry_and_is_not_in_key(direction):
    metrics = [{"name": surprise, "direction": direction}, "huber"]
    plan = plan_study(rank_by="surprise", training={"metrics": metrics})
    assert plan.tasks["addition"].directions == {"surprise": direction, "huber": "minimize"}
    assert plan.trials[0].training.value.metrics == (surprise, "huber")
    undirected = plan_study(training={"metrics": [surprise, "huber"]})
    assert plan.trials[0].key == undirected.trials[0].key


def test_ranking_without_direction_shows_line_to_write(run_cli, write_study, tmp_path):
    (tmp_path / "own.py").write_text("def surprise(y_true, y_pred):\n    return y_pred\n")
    study = write_study(top='rank_by = "surprise"', training='metrics = ["own.py:surprise"]')
    status, _, err = run_cli("run", study, "--out", "out")
    assert status == 2
    assert 'metrics = [{ name = "own.py:surprise", direction = "minimize" }]' in err


def test_contradictory_directions_are_rejected():
    models = [
        {"name": "gru", "training": {"metrics": [{"name": surprise, "direction": direction}]}}
        for direction in ("minimize", "maximize")
    ]
    with pytest.raises(InputError, match="surprise has both directions"):
        plan_study(models=models)


@pytest.mark.parametrize(
    ("key", "values", "expected"),
    [
        ("path", ["v1/d.txt", "v2/d.txt", "v1/e.txt"], ["v1/d.txt", "v2/d.txt", "e.txt"]),
        ("path", ["d.txt", "a/b/d.txt", "/c/x/d.txt"], ["d.txt", "b/d.txt", "x/d.txt"]),
        ("day", [date(2024, 1, 1), "2024-01-02"], ["2024-01-01", "2024-01-02"]),
        ("color", [Color.RED, 2], [1, 2]),
        ("noise", [{"level": 0.1}, {"level": 0.2}], ["{level=0.1}", "{level=0.2}"]),
        ("groups", [[[1, 2], [3]], [[1], [2, 3]]], ["1-2-3", "1-2-3#2"]),
    ],
)
def test_axis_values_have_distinct_labels_and_cells(key, values, expected):
    plan = plan_study(tasks=[{"name": FixedData, "grid": {key: values}}])
    assert list(plan.tasks) == [f"FixedData({key}={cell})" for cell in expected]
    assert [trial.labels.axes[key] for trial in plan.trials] == expected


def test_exclude_matches_path_as_written():
    tasks = [{"name": FixedData, "grid": {"path": ["a/v1/d.txt", "a/v2/d.txt"]}}]
    plan = plan_study(tasks=tasks, search={"exclude": [{"path": "a/v1/d.txt"}]})
    assert list(plan.tasks) == ["FixedData(path=v2/d.txt)"]


@pytest.mark.parametrize(
    "name", ["architecture", "recall", "val_f1", "surprise", "best_epoch", "rank"]
)
def test_axis_named_like_result_column_is_prefixed(name):
    models = [{"name": build_model, "grid": {name: [1, 2]}}]
    plan = plan_study(models=models, training={"metrics": [surprise]})
    assert [trial.labels.axes for trial in plan.trials] == [{f"model.{name}": n} for n in (1, 2)]
