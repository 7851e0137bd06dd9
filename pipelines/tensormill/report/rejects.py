"""The items that have no rows, by reason."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow.compute as pc

from tensormill.dataset.ledger import BUILT, FAILED, SKIPPED
from tensormill.dataset.stored import StoredDataset
from tensormill.drawing.markup import Html, card, clipped, number, table, tag

_MOST_REASONS, _EXAMPLES, _MOST_LEDGERS = 12, 3, 1000
_PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|(?<!\S)\S*[/\\]\S*|\d+""")


@dataclass
class _Group:
    reason: str
    count: int = 0
    varies: bool = False
    keys: list[str] = field(default_factory=list)


def reject_cards(stored: StoredDataset) -> list[Html]:
    counts = {FAILED: stored.manifest.items.failed, SKIPPED: stored.manifest.items.skipped}
    if not any(counts.values()):
        return [tag("p", "No item was skipped, and none failed.", cls="note")]
    groups = _grouped(stored, sum(counts.values()))
    return [_card(outcome, count, groups[outcome].values()) for outcome, count in counts.items() if count]


def _grouped(stored: StoredDataset, left: int) -> dict[str, dict[str, _Group]]:
    """A skip's reason is a rule's name. Failures are alike if they differ only in numbers, paths and quotations."""
    groups: dict[str, dict[str, _Group]] = {FAILED: {}, SKIPPED: {}}
    for _, ledger in zip(range(_MOST_LEDGERS), stored.ledgers(["key", "outcome", "reason"]), strict=False):
        rejected = ledger.filter(pc.not_equal(ledger["outcome"], BUILT))
        by_reason = rejected.group_by(["outcome", "reason"], use_threads=False).aggregate([("key", "list")])
        reasons = zip(by_reason["outcome"].to_pylist(), by_reason["reason"].to_pylist(), strict=True)
        for (outcome, reason), keys in zip(reasons, by_reason["key_list"], strict=True):
            reason = clipped(reason or "", 300)
            kind = _PARTICULARS.sub("", reason) if outcome == FAILED else reason
            group = groups[outcome].setdefault(kind, _Group(reason))
            group.count += len(keys)
            group.varies |= reason != group.reason
            group.keys += keys.values[: _EXAMPLES - len(group.keys)].to_pylist()
        left -= len(rejected)
        if not left:
            break
    return groups


def _card(outcome: str, count: int, groups: Iterable[_Group]) -> Html:
    commonest = sorted(groups, key=lambda group: -group.count)[:_MOST_REASONS]
    rows = [
        (
            number(group.count),
            (group.reason, tag("span", " and the like", cls="note") if group.varies else None),
            [tag("code", clipped(key)) for key in group.keys],
        )
        for group in commonest
    ]
    rest = count - sum(group.count for group in commonest)
    command = tag("code", "tensormill failures" + " --skipped" * (outcome == SKIPPED))
    return card(
        f"{count:,} {outcome}",
        table(["Items", "Reason", "For example"], [*rows, *[(number(rest), "others", "")] * (rest > 0)], cls="rejects"),
        note=(command, " lists them all"),
    )
