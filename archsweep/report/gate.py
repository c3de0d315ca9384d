"""The output of `archsweep report NEW --against OLD`."""

from archsweep.report.document import Block, BulletList, Column, Heading, Paragraph, build_table
from archsweep.report.formatting import format_count
from archsweep.report.markdown import render_markdown
from archsweep.stats.regression import GateResult

_MAX_LISTED_REGRESSIONS = 100


def render_gate(gate: GateResult) -> str:
    """Return Markdown with the outcome of `gate`, its causes and its skipped checks."""
    scope = (
        f"{gate.compared_count:,} of the old run's {format_count(gate.old_count, 'configuration')}"
    )
    listed = gate.regressions[:_MAX_LISTED_REGRESSIONS]
    if gate.passed:
        text = f"Passed: no regression was found in {scope}."
    elif listed:
        text = f"Failed: {format_count(len(gate.regressions), 'regression')} in {scope}."
    else:
        text = f"Failed: the runs could not be compared in full. Scores were checked in {scope}."
    if gate.passed and (unchecked_count := gate.old_count - gate.compared_count):
        text += f" Not checked: {format_count(unchecked_count, 'configuration')}."
    if len(listed) < len(gate.regressions):
        text += f" The first {len(listed)}:"
    blocks: list[Block] = [Heading("Regressions"), Paragraph(text)]
    if listed:
        table = build_table(
            Column("Task", [item.task for item in listed]),
            Column("Configuration", [item.configuration or "(all together)" for item in listed]),
            Column("Finding", [item.message for item in listed]),
        )
        blocks.append(table)
    directions = [
        f"{label} was checked on {metric.title}; {metric.direction_text}."
        for label, metric in gate.metrics.items()
    ]
    blocks.append(BulletList([*gate.errors, *gate.notes, *directions]))
    return render_markdown(blocks)
