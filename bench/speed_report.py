"""Write speed.md and its figure from the measurements of test_speed.py."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cases import ALL_CASES, HEADLINE_CASES, UNTUNED_CASES, Case, Peer
from matplotlib.figure import Figure
from measurement import Timing

from archsweep.core.settings import JsonObject

METHOD_TEXT = """\
Both sides train the same nets on the same examples, with the same batch size and epochs, a
validation pass each epoch, and float32. Both are timed as whole commands with start-up and
compiling. archsweep's time also holds scoring all three splits, the store and the report; a peer
reads its examples ready-made and scores the test split only. A peer gets one single-threaded
process a core. Where its "Timed" is less than its "Peer", it ran some of the trials or epochs and
the rest was scaled from those, with start-up and reusable compiling counted once."""

ROUNDS_TEXT = """\
A shared machine's speed drifts. So on the two largest sweeps the sides take turns for several
rounds, and the tables show each side's median. All else is timed once."""

STUDIES_TEXT = """\
Each is one whole `archsweep run`. Idle time is what the command's processes left unused of all
cores, from start-up to the report. A worker's memory is the most that any held, read twice a
second."""


@dataclass(frozen=True)
class Comparison:
    """The timings of one peer, and of archsweep's default engine, on one case."""

    case: Case
    peer: Peer
    archsweep_timing: Timing
    peer_timing: Timing

    @property
    def speedup(self) -> float:
        """The peer's wall time divided by archsweep's."""
        return self.peer_timing.seconds / self.archsweep_timing.seconds


def write_report(measurements: JsonObject, output_directory: Path) -> None:
    """Write speed.md and speed.png to `output_directory`. `measurements` is speed.json's value."""
    sections = ["# Speed", "Written by `pytest bench --archsweep-profile=speed`."]
    if measurements["cases"]:
        headline = _list_comparisons(measurements, HEADLINE_CASES)
        untuned = _list_comparisons(measurements, UNTUNED_CASES)
        _plot_speedups(headline + untuned, output_directory / "speed.png")
        sections += [
            "![Each peer's time divided by archsweep's](speed.png)",
            "## Beside the peers",
            METHOD_TEXT,
            _format_speedups(headline),
            "One trial's training and validation, without start-up and compiling:",
            _format_training_speedups(headline),
            ROUNDS_TEXT,
            _format_rounds(headline),
            "## Engines and backends",
            "By default, built-in dense and recurrent nets train in the native engine, which uses "
            'no backend. The other columns have `training.engine = "keras"`.',
            _format_backends(measurements),
            "## Other shapes",
            _format_speedups(untuned),
            "## The same scores",
            "Mean test loss, for the peers' trials that ran for all their epochs. The sides draw "
            "other starts, and a peer that was timed on part of a grid has only those nets.",
            _format_losses(headline),
            "## Arithmetic and memory",
            f"One core's measured sgemm peak is {measurements['sgemm'] / 1e9:.0f} GFLOP/s. The "
            "share counts the real nets' operations on real steps, over the whole command and all "
            "cores.",
            _format_utilization(measurements),
        ]
    if measurements["commands"]:
        sections += ["## Everything else", _format_commands(measurements["commands"])]
    if "studies" in measurements:
        table = _format_studies(measurements["studies"])
        sections += ["## The built-in studies", STUDIES_TEXT, table]
    if "halving" in measurements:
        method = "The 1,554 nets on addition with `search.halving = [2, 5]`, by validation MSE."
        sections += ["## Successive halving", method, _format_halving(measurements["halving"])]
    write_markdown(output_directory / "speed.md", sections, measurements["machine"])


def write_markdown(path: Path, sections: Sequence[str], machine: JsonObject) -> None:
    """Write `sections` to `path`, followed by a section that describes `machine`."""
    description = ", ".join(f"{name} {value}" for name, value in machine.items())
    path.write_text("\n\n".join([*sections, "## Machine", description]) + "\n", "utf-8")


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table of `header` and `rows`."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def _format_verdict(is_met: bool) -> str:
    return "yes" if is_met else "**no**"


def _iterate_measured_cases(
    measurements: JsonObject, cases: Iterable[Case]
) -> Iterator[tuple[Case, JsonObject]]:
    for case in cases:
        if timings := measurements["cases"].get(case.name):
            yield case, timings


def _list_comparisons(measurements: JsonObject, cases: Iterable[Case]) -> list[Comparison]:
    comparisons = []
    for case, timings in _iterate_measured_cases(measurements, cases):
        archsweep_timing = Timing(**timings["ours"]["default"])
        for peer in case.peers:
            peer_timing = Timing(**timings["peers"][peer.name])
            comparisons.append(Comparison(case, peer, archsweep_timing, peer_timing))
    return comparisons


def _format_speedups(comparisons: Iterable[Comparison]) -> str:
    rows = []
    for comparison in comparisons:
        peer_timing, target = comparison.peer_timing, comparison.peer.target_speedup
        durations = peer_timing.measured, peer_timing.seconds, comparison.archsweep_timing.seconds
        row = [comparison.case.description, comparison.peer.name]
        row += [f"{seconds:,.1f}" for seconds in durations]
        row.append(f"{comparison.speedup:.2f}x")
        if target:
            row += [f"{target:g}x", _format_verdict(comparison.speedup >= target)]
        else:
            row += ["", ""]
        rows.append(row)
    header = ["Work", "Peer", "Timed (s)", "Peer (s)", "archsweep (s)", "Ratio", "Target", "Met"]
    return format_table(header, rows)


def _format_training_speedups(comparisons: Iterable[Comparison]) -> str:
    rows = []
    for comparison in comparisons:
        if not (target := comparison.peer.target_training_speedup):
            continue
        for group, peer_seconds in comparison.peer_timing.training.items():
            archsweep_seconds = comparison.archsweep_timing.training[group]
            speedup = peer_seconds / archsweep_seconds
            verdict = f"{speedup:.1f}x", f"{target}x", _format_verdict(speedup >= target)
            rows.append([group, f"{peer_seconds:.1f}", f"{archsweep_seconds:.1f}", *verdict])
    return format_table(["GRU", "PyTorch (s)", "archsweep (s)", "Ratio", "Target", "Met"], rows)


def _format_rounds(comparisons: Iterable[Comparison]) -> str:
    rounds = {}  # a dict, because archsweep occurs in each comparison of a case
    for comparison in comparisons:
        if comparison.case.round_count > 1:
            description = comparison.case.description
            rounds[description, "archsweep"] = comparison.archsweep_timing.rounds
            rounds[description, comparison.peer.name] = comparison.peer_timing.rounds
    rows = [
        [*labels, "; ".join(f"{seconds:,.1f}" for seconds in durations)]
        for labels, durations in rounds.items()
    ]
    return format_table(["Work", "Side", "Each round (s)"], rows)


def _format_backends(measurements: JsonObject) -> str:
    columns = {"default": "By default (s)", "tensorflow": "On TensorFlow (s)", "jax": "On JAX (s)"}
    rows = [
        [case.description, *(f"{timings['ours'][key]['seconds']:.1f}" for key in columns)]
        for case, timings in _iterate_measured_cases(measurements, HEADLINE_CASES)
        if case.backends
    ]
    return format_table(["Work", *columns.values()], rows)


def _format_losses(comparisons: Iterable[Comparison]) -> str:
    rows = []
    for comparison in comparisons:
        for group, peer_loss in comparison.peer_timing.losses.items():
            labels = comparison.case.description, group, comparison.peer.name
            archsweep_loss = comparison.archsweep_timing.losses[group]
            rows.append([*labels, f"{peer_loss:.3f}", f"{archsweep_loss:.3f}"])
    return format_table(["Work", "Nets", "Peer", "Peer's loss", "archsweep's loss"], rows)


def _format_utilization(measurements: JsonObject) -> str:
    rows, core_count = [], measurements["machine"]["workers"]
    for case, timings in _iterate_measured_cases(measurements, ALL_CASES):
        timing = Timing(**timings["ours"]["default"])
        utilization = timing.operations / timing.seconds / core_count / measurements["sgemm"]
        rows.append([case.description, f"{utilization:.0%}", f"{timing.worker_bytes / 1e9:.2f}"])
    return format_table(["Work", "Share of the sgemm peak", "A worker's memory (GB)"], rows)


def _format_commands(commands: JsonObject) -> str:
    limits = [
        ("`archsweep --help`", "--help", 1),
        ("`archsweep list`", "list", 1),
        ("`--dry-run` of 15,540 trials", "dry run", 1),
        ("A run of 15,540 stored trials", "stored run", 3),
        ("A million cycle examples", "million examples", 2),
        ("`archsweep report` on 15,540 trials", "report", 10),
    ]
    rows = [
        [label, f"{commands[key]:.2f}", max_seconds, _format_verdict(commands[key] <= max_seconds)]
        for label, key, max_seconds in limits
    ]
    small_seconds, small_bytes = commands["small"]
    large_seconds, large_bytes = commands["large"]
    stopped_seconds, full_seconds, epoch_fraction = commands["early stopping"]
    return f"""\
{format_table(["Command", "Seconds", "Limit", "Met"], rows)}

- A study of one tiny net takes {commands["tiny study"]:.1f} s; `import keras` alone takes \
{commands["import keras"]:.1f} s.
- At 2 epochs, 1,554 trials take {small_seconds:.1f} s and {small_bytes / 1e9:.2f} GB a worker; \
15,540 take {large_seconds:.1f} s and {large_bytes / 1e9:.2f} GB.
- 81 dense nets in the Keras engine's cohorts take {full_seconds:.1f} s for 200 epochs. With \
patience 3 they train for {epoch_fraction:.0%} of those epochs, in {stopped_seconds:.1f} s."""


def _format_studies(runs: JsonObject) -> str:
    rows = [
        [
            name,
            *(f"{run[key]:,.0f}" for key in ("trials", "seconds", "longest", "idle")),
            f"{run['worker_bytes'] / 1e9:.2f}",
            _format_verdict(run["worker_bytes"] <= 2e9),
        ]
        for name, run in sorted(runs.items())
    ]
    time_columns = ["Seconds", "Longest trial (s)", "Idle (core-seconds)"]
    header = ["Study", "Trials", *time_columns, "A worker's memory (GB)", "Within 2 GB"]
    return format_table(header, rows)


def _format_halving(runs: Iterable[JsonObject]) -> str:
    rows = [
        [seed, run["rank"], f"{run['share']:.1%}", f"{run['seconds']:.1f}"]
        for seed, run in enumerate(runs)
    ]
    header = ["Seed", "Rank of the net found, of 1,554", "Share of the epochs", "Seconds"]
    return format_table(header, rows)


def _plot_speedups(comparisons: Sequence[Comparison], path: Path) -> None:
    bars = comparisons[::-1]  # barh draws from the bottom up
    figure = Figure(figsize=(9, 0.9 + 0.27 * len(bars)), layout="constrained")
    axes = figure.subplots()
    speedups = [bar.speedup for bar in bars]
    axes.barh([f"{bar.case.name}: {bar.peer.name}" for bar in bars], speedups, color="#4c86b0")
    value_axis = axes.secondary_yaxis("right")
    value_axis.set_yticks(range(len(bars)), [f"{speedup:.1f}x" for speedup in speedups])
    value_axis.tick_params(length=0)
    value_axis.spines["right"].set_visible(False)
    indices = [index for index, bar in enumerate(bars) if bar.peer.target_speedup]
    targets = [bars[index].peer.target_speedup for index in indices]
    axes.plot(targets, indices, "|", color="#c4451c", ms=14, mew=2, label="target")
    axes.set(xscale="log", xlim=(0.5, 300), xlabel="Peer's time / archsweep's time, whole commands")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.margins(y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110, metadata={"Software": None})
