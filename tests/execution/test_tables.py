"""Runs on a fixed data set: its cache, its transfer to workers, its baselines and predictions."""

import pickle
import sys
from concurrent.futures import Future

import numpy as np
import pandas as pd
import pytest

import archsweep
from archsweep import InputError
from archsweep.data.splits import Splits
from archsweep.execution import baseline_jobs, pools, predictions, worker
from archsweep.execution.jobs import Job, JobList, execute_jobs
from archsweep.execution.plan_loading import load_plan
from archsweep.execution.probing import Prober
from archsweep.storage.results_reader import read_results
from archsweep_tasks.tabular.table import Table

BASELINE_NAMES = {"constant", "linear model", "gradient-boosted trees"}
MODEL = {"name": "dense", "hidden": [4]}


@pytest.fixture
def frame():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)), columns=["a", "b"])
    return frame.assign(
        label=np.where(frame["a"] > 0.4, "yes", "no"),
        color=pd.cut(frame["b"], [-9, -0.4, 0.4, 9], labels=["red", "green", "blue"]).astype(str),
        amount=1000 + 30 * frame["a"],
    )


@pytest.fixture
def create_study(frame, tmp_path):
    frame.to_csv(path := tmp_path / "rows.csv", index=False)

    def create(target="label", **settings):
        task = {"name": "table", "path": path, "target": target, "features": ["a", "b"]}
        task |= {"split": [0.6, 0.2, 0.2]} | settings
        return {"tasks": [task], "models": [MODEL], "training": {"epochs": 2}}

    return create


def build_linear(shapes):
    import keras

    return keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])


def test_probe_of_function_builder_does_not_load_table(create_study, trained_keys, monkeypatch):
    plan = load_plan(create_study() | {"models": [build_linear]}, {})
    monkeypatch.setattr(Table, "dataset", lambda _: pytest.fail("dataset was called"))
    (trial,) = Prober(plan.import_scope).complete_keys(plan.trials, pools.create_pool(""))
    assert (trial.probe_error, trial.task) == ("", plan.trials[0].task)


def test_stored_run_calls_only_digest(create_study, trained_keys, tmp_path, monkeypatch):
    first = archsweep.run(create_study(), tmp_path / "out", seeds=2)
    assert set(first.baselines["name"]) == BASELINE_NAMES
    for name in ("dataset", "shapes", "note", "get_fold_count", "roles", "memory", "scaling"):
        monkeypatch.setattr(Table, name, lambda *_, name=name: pytest.fail(f"{name} was called"))
    second = archsweep.run(create_study(), tmp_path / "out", seeds=2)
    assert (second.tasks, len(trained_keys)) == (first.tasks, 2)
    pd.testing.assert_frame_equal(second.baselines, first.baselines)
    assert len(archsweep.run(create_study(), tmp_path / "out", seeds=[1]).trials) == 1


def test_cached_plan_follows_file_and_settings(create_study, frame, trained_keys, tmp_path):
    study, out = create_study(split=[0.7, 0.15, 0.15]), tmp_path / "out"
    archsweep.run(study, out)
    frame[:100].to_csv(tmp_path / "rows.csv", index=False)
    assert sum(load_plan(study, {}, out=out).tasks["table"].sizes.values()) == 100
    frame.to_csv(tmp_path / "rows.csv", index=False)
    del study["tasks"][0]["split"]  # the same value, but now the default, which selects folds
    assert len(load_plan(study, {}, out=out).trials) == 5


def test_invalid_split_is_rejected_by_planning(create_study, frame, tmp_path):
    study = create_study()
    frame.assign(label=["yes"] * 2 + ["no"] * 118).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match="has only one class"):
        load_plan(study, {})


def test_lost_baselines_are_noted_and_retried(create_study, trained_keys, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(baseline_jobs, "score_baselines", lambda *_: 1 / 0)
        results = archsweep.run(create_study(), tmp_path / "out")
    assert (set(results.trials["status"]), len(results.baselines)) == ({"ok"}, 0)
    assert "baselines failed: its worker died" in results.tasks["table"].note
    results = archsweep.run(create_study(), tmp_path / "out")
    assert (set(results.baselines["name"]), len(trained_keys)) == (BASELINE_NAMES, 1)
    report = (tmp_path / "out" / "leaderboard.md").read_text()
    assert ("linear model" in report, "died" in report) == (True, False)


@pytest.mark.parametrize("source", ["path", "data"])
def test_worker_receives_table_once_and_imports_no_pandas(create_study, frame, monkeypatch, source):
    study = create_study(**({"path": None, "data": frame} if source == "data" else {}))
    plan, payloads = load_plan(study, {"seeds": 3}), []
    omit_payload = pools._LocalWorker.omit_shared_payload

    def record_payload(local_worker, call):
        call = omit_payload(local_worker, call)
        payloads.append(bool(call.shared.payload))
        assert b"tabular" not in call.payload
        return call

    def create_function(trials):
        return lambda: [
            (worker.train_trials(trials)[0].status, {"keras", "pandas"} & {*sys.modules})
        ]

    monkeypatch.setattr(pools._LocalWorker, "omit_shared_payload", record_payload)
    jobs = JobList(Job(create_function, [one], lambda _, text: text, False) for one in plan.trials)
    with pools.create_pool(plan.backend, 1) as pool:
        results = [result for pairs in execute_jobs(jobs, pool) for _, result in pairs]
    assert (results, payloads) == ([("ok", set())] * 3, [True, False, False])


def test_payload_is_sent_again_after_failed_call():
    (failed := Future()).set_exception(RuntimeError())
    call = worker.RemoteCall(b"", False, None, worker.SharedValue("token", b"rows"))
    assert pools._LocalWorker(None, failed, failed, "token").omit_shared_payload(call) == call


@pytest.mark.parametrize("target", ["label", "color", "amount"])
def test_predictions_match_file_and_scores(create_study, frame, trained_keys, tmp_path, target):
    results = pickle.loads(pickle.dumps(archsweep.run(create_study(target))))
    trial = results.trials.iloc[0]
    rows = results.get_predictions(trial["trial"])
    expected = frame[target][rows["row"]].tolist()
    assert rows["row"].is_monotonic_increasing
    assert len(rows) == results.tasks["table"].sizes["test"]
    if target == "amount":
        assert rows["target"].tolist() == pytest.approx(expected)
        assert np.mean((rows["prediction"] - expected) ** 2) == pytest.approx(trial["mse"], 1e-4)
    else:
        assert rows["target"].tolist() == expected
        assert np.mean(rows["prediction"] == expected) == pytest.approx(trial["accuracy"])
    names = {"label": ["probability"], "color": [f"probability_{one}" for one in {*frame["color"]}]}
    assert set(rows) == {"row", "target", "prediction", *names.get(target, ())}

    archsweep.run(create_study(target), tmp_path / "out")
    (stored,) = read_results(tmp_path / "out").values()
    pd.testing.assert_frame_equal(stored.get_predictions(trial["trial"]), rows)
    with pytest.raises(InputError, match="trial must be a value of the column"):
        stored.get_predictions("unknown")


def test_predictions_above_limit_are_computed_on_demand(trained_keys, tmp_path, monkeypatch):
    task = {"name": "reverse_string", "samples": 200}
    study = {"tasks": [task], "models": [{"name": "gru", "units": 4}], "training": {"epochs": 1}}
    results = archsweep.run(study)
    (key,), (accuracy,) = results.trials["trial"], results.trials["accuracy"]
    expected = results.get_predictions(key)
    assert np.mean(expected["target"] == expected["prediction"]) == pytest.approx(accuracy)
    dataset = Splits(load_plan(study, {}).trials[0].task, 0, 0).dataset
    assert (dataset.targets[expected["row"], expected["position"]] == expected["target"]).all()

    monkeypatch.setattr(predictions, "MAX_BYTES_PER_GENERATED_TASK", 100)
    pd.testing.assert_frame_equal(archsweep.run(study, tmp_path).get_predictions(key), expected)
    (stored,) = read_results(tmp_path).values()
    with pytest.raises(InputError, match="exceeded the size limit"):
        stored.get_predictions(key)
