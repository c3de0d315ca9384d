"""`archsweep run`, and its `--dry-run`."""

import shlex
import sys
from collections import Counter, defaultdict
from pathlib import Path

from archsweep.core.trial_result import TrialStatus
from archsweep.execution import pools
from archsweep.execution.plan_loading import LoadedPlan
from archsweep.execution.probing import Prober, needs_probe
from archsweep.execution.runner import execute_plan
from archsweep.storage.store import STORE_NAME, open_store
from archsweep.utils.console import print_status

_MAX_LISTED_CONFIGURATIONS = 40


def run_study(plan: LoadedPlan, out: Path, workers: int | None, cluster: str | None) -> int:
    """Train `plan` into `out`, on `workers` or a `cluster`. Return the exit status."""
    try:
        with execute_plan(plan, out, workers, cluster) as runner:
            summary, failures = runner.summarize_report(out)
    except KeyboardInterrupt:
        command = shlex.join(["archsweep", *sys.argv[1:]])
        print_status(f"\nStopped. Finished trials are in {out}. To resume, run again: {command}")
        return 130
    print(summary)
    print_status(f"Leaderboard: {out / 'leaderboard.md'}")
    for failure in failures:
        print_status(failure)
    return 1 if failures else 0


def preview_study(
    plan: LoadedPlan, out: Path, workers: int | None = None, cluster: str | None = None
) -> str:
    """Describe which trials of `plan` a run in the directory `out` would train, and why.

    If `out` has a store, the user's code is probed on `workers` or a `cluster`.
    """
    trials = plan.trials
    statuses: dict[str, TrialStatus] = {}
    finished_names: set[tuple[str, str, str, int]] = set()
    if (out / STORE_NAME).exists():
        with open_store(out) as store:
            statuses, finished_names = store.get_statuses(), store.get_finished_names()
        if any(map(needs_probe, trials)):
            with pools.create_pool(plan.backend, workers, cluster) as pool:
                trials = Prober(plan.import_scope).complete_keys(trials, pool)

    reasons: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for trial in trials:
        names = trial.labels.task, trial.labels.configuration
        if trial.probe_error:
            reason = f"that would fail with {trial.probe_error}"
        elif statuses and trial.key in statuses:
            reason = "failed before" if statuses[trial.key] is TrialStatus.FAILED else "stored"
        elif (*names, trial.labels.tuned, trial.seed) in finished_names:
            reason = "with changed settings, code, data or libraries"
        else:
            reason = "new"
        reasons[names][reason] += 1

    lines = []
    for (task, configuration), counts in reasons.items():
        text = ", ".join(f"{count} {reason}" for reason, count in counts.items())
        lines.append(f"{task}  {configuration}: {text}")
    if (omitted_count := len(lines) - _MAX_LISTED_CONFIGURATIONS) > 0:
        lines[-omitted_count:] = [f"... and {omitted_count:,} more configurations"]
    if epochs := plan.study.search.halving:
        lines.append(f"Halving stops most of them after epoch {' or '.join(map(str, epochs))}.")
    stored, total = sum(counts["stored"] for counts in reasons.values()), len(plan.trials)
    lines.append(f"{total - stored:,} of {total:,} trials to train, {stored:,} stored.")
    return "\n".join(lines)
