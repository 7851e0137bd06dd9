"""Which episodes are degraded, and how the classes are spread over groups."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice, zip_longest

from tensormill import toolkit
from tensormill.episodes.drawing.stretches import class_name
from tensormill.episodes.store.validation import DEGRADED, verdicts
from tensormill.toolkit import bars, card, counted, number, shown, table, tag

_MOST_EPISODES, _MOST_NAMED = 50_000, 50
_MOST_GROUPS, _MOST_CLASSES = 40, 12


def degraded_episodes(sample: "toolkit.Sample") -> Iterator[str]:
    counts, rows, seen, degraded = Counter[str](), list[tuple[str, list[str]]](), 0, 0
    for row in islice(verdicts(sample.dataset.stored), _MOST_EPISODES):
        seen += 1
        if row["status"] == DEGRADED:
            degraded += 1
            counts.update({reason.partition(":")[0] for reason in row["reasons"]})
            if len(rows) < _MOST_NAMED:
                rows.append(
                    (shown(f"{row['host_id']}/{row['episode_id']}"), _reasons(row["reasons"], row.get("details", "")))
                )
    if degraded:
        note = f"{degraded:,} of {'the first ' * (seen == _MOST_EPISODES)}{counted(seen, 'episode')}"
        entries = [
            (reason, count, number(count), "plain")
            for reason, count in sorted(counts.items(), key=lambda one: (-one[1], one[0]))
        ]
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
    """A line for each rule: its first reason, what was found, and how many more there are."""
    by_rule = defaultdict(list)
    for reason, found in zip_longest(reasons, details.splitlines(), fillvalue=""):
        by_rule[reason.partition(":")[0]].append((reason, found))
    lines: list[str] = []
    for (reason, found), *more in by_rule.values():
        note = shown(found, 300) + f" (and {len(more):,} more)" * bool(more)
        lines.append(tag("div", shown(reason, 400), " ", tag("span", note, cls="note")))
    return lines
