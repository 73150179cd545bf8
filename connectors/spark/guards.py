"""The reasons to stop that `run.guards` has for one process, judged on a whole micro-batch."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from streamlin.connectors.run.guards import DOUBTFUL_DEBT, DOUBTFUL_FIRST_DEBT, REPAID
from streamlin.connectors.run.loop import RunSettings
from streamlin.connectors.spark.task import Result
from streamlin.connectors.stream import RunError, UsageError


def check_batch(
    results: list[Result], settings: RunSettings, notes: Mapping[str, Any], learned: int
) -> dict[str, Any]:
    """Raise if the batch shows the settings to be wrong. Gives the `notes` for the next one."""
    counts = [result.engine["counts"] for result in results]
    rejected = sum(each["rejected"] for each in counts)
    usable = sum(each["events"] for each in counts) - rejected
    debt = max(0, notes.get("debt", 0) + rejected - REPAID * usable)
    if settings.accept_rejects:
        debt = 0
    elif rejected and debt >= (DOUBTFUL_DEBT if usable or learned else DOUBTFUL_FIRST_DEBT):
        reasons = sum((Counter(each["reject_reasons"]) for each in counts), Counter[str]())
        listed = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
        first = next(record for result in results for record in result.rejects)
        raise RunError(
            f"nearly all recent messages were rejected ({listed}), from {first['source']}:"
            f"{first['offset']}: {first['detail']}; the checkpoint has not moved past them;"
            " --accept-rejects skips them"
        )
    named = settings.fields.options().keys()
    proven = set(notes.get("proven", ())).union(*(named - each.unseen.keys() for each in results))
    if usable and not settings.accept_missing_fields:
        for field in sorted(named - proven):
            complaint = max((result.unseen[field] for result in results), key=len)
            raise UsageError(f"{complaint}; --accept-missing-fields goes on without it")
    return {"debt": debt, "proven": sorted(proven)}
