"""Declares the commands. Each imports its module on demand, so that `--help` is fast."""

import atexit
import gc
import json
import os
import signal
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from archsweep.utils.console import print_status
from archsweep.utils.errors import InputError

app = typer.Typer(
    help="Which architecture is best on a task, at what cost, and is the difference real?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

StudyArgument = Annotated[str, Argument(help="A study file, or the name of a built-in study.")]
OutOption = Annotated[Path, Option(help="The run directory.")]
SetOption = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting. May repeat.")
]
WorkersOption = Annotated[int | None, Option(help="Local processes. [default: the usable cores]")]


@app.command()
def run(
    study: StudyArgument,
    out: OutOption = Path("results"),
    seeds: Annotated[int | None, Option(help="Run the seeds 0 to N - 1.")] = None,
    assignments: SetOption = None,
    workers: WorkersOption = None,
    cluster: Annotated[str | None, Option(help="The address of a Dask scheduler.")] = None,
    solo: Annotated[bool, Option("--solo", help="Time every trial alone.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would be trained.")] = False,
) -> None:
    """Run a study. Run again, it trains only what is missing."""
    from archsweep.cli.run import preview_study, run_study
    from archsweep.execution.runner import load_plan
    from archsweep.planning.overrides import parse_overrides

    overrides = parse_overrides(assignments or []) | ({} if seeds is None else {"seeds": seeds})
    plan = load_plan(study, overrides, solo, out)
    if dry_run:
        print(preview_study(plan, out, workers, cluster))
    else:
        raise typer.Exit(run_study(plan, out, workers, cluster))


@app.command()
def report(
    sources: Annotated[list[Path], Argument(help="Run directories or pytest-benchmark JSON.")],
    out: Annotated[Path | None, Option(help="[default: the source's run directory]")] = None,
    against: Annotated[Path | None, Option(help="Exit 1 if worse than this source.")] = None,
    time_ratio: Annotated[float, Option(min=1, help="The largest allowed slowdown.")] = 2.0,
) -> None:
    """Write leaderboards from stored results. Several sources are set side by side."""
    from archsweep.cli.report import write_report

    text, passed = write_report(sources, out, against, time_ratio)
    print(text)
    raise typer.Exit(0 if passed else 1)


@app.command()
def compare(
    file: Annotated[Path, Argument(help="A table with one row for each trial.")],
    by: Annotated[list[str], Option(help="The column that names the groups. May repeat.")],
    metric: Annotated[list[str], Option(help="The column of scores.")],
    block: Annotated[
        list[str] | None, Option(help="The column that pairs rows, such as seed.")
    ] = None,
    reference: Annotated[list[str] | None, Option(help="Compare with this group.")] = None,
    margin: Annotated[list[float] | None, Option(help="The equivalence margin.")] = None,
    correction: Annotated[str, Option(help="Of Dunn's test: bonferroni or holm.")] = "bonferroni",
    lower: Annotated[
        bool, Option("--lower-is-better", help="[default: the direction of a known metric]")
    ] = False,
    higher: Annotated[bool, Option("--higher-is-better")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON, not Markdown.")] = False,
) -> None:
    """Test the differences between groups, in any CSV, TSV, xlsx or JSON Lines table."""
    from archsweep.cli.compare import compare_groups

    options = {"metric": metric, "block": block, "reference": reference, "margin": margin}
    for name, values in options.items():
        if values and len(values) > 1:
            raise InputError(f"--{name} takes one value, but was given {len(values)} times")
    if lower and higher:
        raise InputError("give only one of --lower-is-better and --higher-is-better")
    comparison = compare_groups(
        file,
        by,
        metric[0],
        block[0] if block else None,
        reference[0] if reference else None,
        margin[0] if margin else None,
        correction,
        lower if lower or higher else None,
    )
    print(json.dumps(comparison.to_json(), indent=1) if as_json else comparison.to_markdown())


@app.command("lr-find")
def find_learning_rate(
    study: StudyArgument,
    out: OutOption = Path("results"),
    assignments: SetOption = None,
    workers: WorkersOption = None,
) -> None:
    """Run the learning-rate range test on each configuration, and draw it."""
    from archsweep.cli.lr_find import run_range_test
    from archsweep.planning.overrides import parse_overrides

    suggestions = run_range_test(study, out, parse_overrides(assignments or []), workers)
    print(suggestions.to_string(index=False, float_format="{:.2g}".format))
    print_status(f"Report: {out / 'lr-find.md'}")


@app.command()
def sample(
    task: Annotated[str, Argument(help="A task's name, or file.py:Name.")],
    count: Annotated[int, Option("-n", "--count", min=0, help="How many.")] = 10,
    seed: Annotated[int, Option(min=0)] = 0,
    assignments: SetOption = None,
) -> None:
    """Print examples of a task as JSON Lines."""
    from archsweep.cli.sample import draw_samples
    from archsweep.planning.overrides import parse_overrides

    _print_json_lines(draw_samples(task, count, seed, parse_overrides(assignments or [])))


@app.command()
def export(
    directory: Annotated[Path, Argument(help="A run directory.")],
    out: Annotated[Path, Option(help="The .keras file to write.")],
    task: Annotated[str | None, Option(help="[default: the study's first]")] = None,
    architecture: Annotated[str | None, Option(help="[default: the best]")] = None,
    seed: Annotated[int | None, Option(help="[default: the best]")] = None,
) -> None:
    """Write the best model, by validation score, as a .keras file."""
    from archsweep.cli.export import export_model

    print(export_model(directory, out, task, architecture, seed))


@app.command()
def predict(
    model: Annotated[Path, Argument(help="A file from `archsweep export`.")],
    examples: Annotated[Path, Argument(help="Inputs: JSON Lines or a table.")],
    plugin: Annotated[
        Path | None, Option(help="Your file with the task or layers, to be run first.")
    ] = None,
) -> None:
    """Print each input as JSON, with the prediction added."""
    from archsweep.cli.predict import predict_records

    _print_json_lines(predict_records(model, examples, plugin))


@app.command("list")
def list_plugins() -> None:
    """List the tasks, models and built-in studies, with their settings."""
    from archsweep.cli.list import format_listing

    print(format_listing())


def _print_json_lines(rows: Iterable[dict[str, object]]) -> None:
    sys.set_int_max_str_digits(0)  # operands may have thousands of digits
    sys.stdout.writelines(f"{json.dumps(row)}\n" for row in rows)


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, signal.default_int_handler)
    # This process does little arithmetic, and idle BLAS threads would spin beside the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # skips a slow final garbage collection
    try:
        app(prog_name="archsweep")
    except InputError as error:
        print_status(f"archsweep: {error}")
        sys.exit(2)
