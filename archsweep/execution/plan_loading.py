"""Plans a study, with the parts of each key that depend on how its trial is trained."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from archsweep.core.trial import Trial
from archsweep.core.trial_result import EngineName
from archsweep.engine.selection import describe_trial_libraries, select_engine
from archsweep.execution.verification import compute_draw_key
from archsweep.planning.plan import Plan, create_plan
from archsweep.planning.study_file import StudySource, load_study
from archsweep.planning.task_info_cache import TaskInfoCache
from archsweep.storage.store import open_store
from archsweep.utils.environment import detect_device
from archsweep.utils.error_context import error_context
from archsweep.utils.errors import InputError
from archsweep.utils.user_imports import ImportScope, get_import_scope, track_imports


@dataclass
class LoadedPlan(Plan):
    """A plan whose keys lack only the probes of the user's builders and training functions."""

    import_scope: ImportScope = field(default_factory=ImportScope)


def load_plan(
    source: StudySource,
    overrides: Mapping[str, object],
    solo: bool = False,
    out: Path | None = None,
) -> LoadedPlan:
    """Plan the study `source` with `overrides`. With `solo`, no trial shares a cohort.

    A table that the run directory `out` has already planned is not parsed.
    """
    study = load_study(source, overrides)
    with track_imports():
        plan = create_plan(study, TaskInfoCache(partial(_read_task_info, out) if out else None))
        trials, device = list[Trial](), detect_device(plan.backend)
        for _, group in groupby(plan.trials, attrgetter("labels")):
            first, *_ = repeats = list(group)
            with error_context(f"{study.location}: {first.labels.configuration}"):
                selection, draw_key = select_engine(first), ""
                if first.task.data_key:
                    draw_key = compute_draw_key(first.task.value, first.training.value)
            changes = {
                "libraries": describe_trial_libraries(first, plan.backend),
                "device": device if selection.engine is EngineName.KERAS else "",
                "draw_key": draw_key,
                # A trial that is timed alone anyway keeps its key, and so its stored result.
                "solo": solo and selection.is_time_shared,
            }
            trials += [replace(trial, **changes) for trial in repeats]  # type: ignore[arg-type]
    plan.trials = trials
    return LoadedPlan(**vars(plan), import_scope=get_import_scope())


def _read_task_info(directory: Path, key: str) -> str | None:
    with suppress(InputError, OSError), open_store(directory) as store:  # the run reports damage
        return store.get_task_info(key)
    return None
