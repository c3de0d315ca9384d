import pandas as pd
import pytest

from archsweep.core.metadata import StudyMetadata, TaskMetadata
from archsweep.core.report_settings import ReportSettings
from archsweep.core.results import Results


@pytest.fixture
def make_results():
    """Return a function that builds results from the test scores by axis value, then by seed.

    A score of None is a diverged trial.
    """

    def make(scores, metric="f1", axis="layers", claims=(), val_scores=None, lists=None, **columns):
        rows = [
            {
                "trial": f"{name}/{seed}",
                "task": "t",
                "configuration": str(name),
                "tuned": "",
                axis: name,
                "seed": seed,
                "fold": 0,
                "status": "diverged" if score is None else "ok",
                metric: score,
                f"val_{metric}": (val_scores or scores)[name][seed],
                "train_seconds": 0.01,
                "time_basis": "measured",
            }
            for name, values in scores.items()
            for seed, score in enumerate(values)
        ]
        baseline = {"task": "t", "name": "rule", "role": "baseline", "split": "test", "value": 0.5}
        list_values = {axis: lists} if lists else {}
        return Results(
            StudyMetadata("example", report=ReportSettings(claims=claims)),
            {"t": TaskMetadata("t", "label", metric, axes=[axis], list_values=list_values)},
            pd.DataFrame(rows).assign(**columns),
            pd.DataFrame(columns=["trial", "split", "metric", "value"]),
            pd.DataFrame(),
            pd.DataFrame([baseline | {"seed": seed, "metric": metric} for seed in range(10)]),
        )

    return make
