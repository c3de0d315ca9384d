"""The claims section of a leaderboard."""

from collections import Counter

from archsweep.core.results import Results
from archsweep.report.document import Block, Column, Heading, Paragraph, build_table
from archsweep.report.formatting import format_count
from archsweep.stats.claims import ClaimVerdict, evaluate_claims


def build_claim_blocks(results: Results) -> list[Block]:
    """Return the count of each verdict, and a table of the claims of `results.study`."""
    claims = evaluate_claims(results)
    counts = Counter(claim.verdict for claim in claims)

    def format_clause(verdict: ClaimVerdict, singular: str, plural: str) -> str:
        return f"{counts[verdict]} {singular if counts[verdict] == 1 else plural}"

    text = (
        f"Of {format_count(len(claims), 'claim')}, "
        f"{format_clause(ClaimVerdict.HOLDS, 'holds', 'hold')}, "
        f"{format_clause(ClaimVerdict.FAILS, 'fails', 'fail')} and "
        f"{format_clause(ClaimVerdict.UNDECIDED, 'is', 'are')} undecided."
    )
    has_several_tasks = len(results.tasks) > 1
    table = build_table(
        Column("Claim", [claim.text for claim in claims]),
        Column("Task", [claim.task if has_several_tasks else "" for claim in claims]),
        Column("Published", [claim.published for claim in claims]),
        Column("Ours (95% interval)", [claim.measured for claim in claims]),
        Column("Verdict", [claim.verdict for claim in claims]),
    )
    blocks: list[Block] = [Heading("Claims"), Paragraph(text), table]
    if source := results.study.report.source:
        blocks.append(Paragraph(f"Published figures: {source}"))
    return blocks
