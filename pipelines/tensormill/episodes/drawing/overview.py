"""Which episodes are degraded, and how the classes are spread over groups."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice, zip_longest

from tensormill import toolkit
from tensormill.episodes.drawing.stretches import class_name
from tensormill.episodes.store.validation import DEGRADED, verdicts
from tensormill.toolkit import bars, card, counted, number, shown, table, tag

_MOST_EPISODES, _MOST_NAMED, _MOST_REASONS, _REASONS_OF_ONE = 50_000, 50, 12, 4
_MOST_GROUPS, _MOST_CLASSES = 40, 12


def degraded_episodes(sample: "toolkit.Sample") -> Iterator[str]:
    counts, rows, seen, degraded = Counter[str](), list[tuple[str, list[str]]](), 0, 0
    for row in islice(verdicts(sample.dataset.stored), _MOST_EPISODES):
        seen += 1
        if row["status"] == DEGRADED:
            degraded += 1
            counts.update(row["reasons"])
            if len(rows) < _MOST_NAMED:
                rows.append(
                    (shown(f"{row['host_id']}/{row['episode_id']}"), _reasons(row["reasons"], row.get("details", "")))
                )
    if degraded:
        note = f"{degraded:,} of {'the first ' * (seen == _MOST_EPISODES)}{counted(seen, 'episode')}"
        entries = [(reason, count, number(count), "plain") for reason, count in counts.most_common(_MOST_REASONS)]
        yield card("Degraded episodes, by reason", bars(entries, seen), note=note)
        rest = f"the first {len(rows)}; validation.parquet lists them all" if degraded > len(rows) else None
        yield card("Degraded episodes", table(["Episode", "Reasons"], rows), note=rest)


def classes_by_group(sample: "toolkit.Sample") -> Iterator[str]:
    """By each column from the episodes' paths, or else by host, or else by episode."""
    dataset = sample.dataset
    if not dataset.info["classes"] or dataset.schema["y"].is_array:
        return
    names = [*dataset.info.get("episode_columns", ()), "host_id", "episode_id"]
    batch = sample.read([*names, "y"], sample.many)
    for name in names:
        groups: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for (group, y), count in Counter(zip(batch[name].tolist(), batch["y"].tolist(), strict=True)).items():
            groups[group][y] = count
        is_the_label = all(len(own) == 1 and class_name(dataset, min(own)) == group for group, own in groups.items())
        if len(groups) > 1 and not is_the_label:
            yield _balance(sample, name, groups)
            return


def _balance(sample: "toolkit.Sample", column: str, groups: dict[str, Counter[int]]) -> str:
    totals = sum(groups.values(), Counter[int]())
    classes = sorted(y for y, _ in totals.most_common(_MOST_CLASSES))
    rows = [[shown(group), *(number(own[y]) for y in classes)] for group, own in islice(groups.items(), _MOST_GROUPS)]
    note = f"windows in {sample.extent(sample.many)}"
    note += f"; the first {_MOST_GROUPS} of {len(groups):,}" * (len(groups) > _MOST_GROUPS)
    note += f"; the {_MOST_CLASSES} commonest classes" * (len(totals) > _MOST_CLASSES)
    headings = [column, *(shown(class_name(sample.dataset, y)) for y in classes)]
    return card(f"Classes by {column}", table(headings, rows), note=note)


def _reasons(reasons: list[str], details: str) -> list[str]:
    pairs = islice(zip_longest(reasons, details.splitlines()), _REASONS_OF_ONE)
    lines = [
        tag("div", shown(reason, 400), found and tag("span", f" {shown(found, 300)}", cls="note"))
        for reason, found in pairs
    ]
    more = len(reasons) - _REASONS_OF_ONE
    return [*lines, *([tag("div", f"and {more:,} more", cls="note")] if more > 0 else [])]
