"""What the manifest says: the counts, the schema, what was built from what, and the time that it took."""

from tensormill.dataset.manifest import Manifest
from tensormill.drawing.charts import Bar, bars
from tensormill.drawing.markup import Html, card, number, pairs, shown, table, tag
from tensormill.text import in_bytes, in_time
from tensormill.training.dataset import Dataset


def tiles(manifest: Manifest, rows: int) -> Html:
    items = manifest.items
    parts = [*manifest.parts, *(part for combined in manifest.combined.values() for part in combined.parts)]
    figures = {
        "rows": number(rows),
        "items built": number(items.built + items.reused),
        "skipped": number(items.skipped),
        "failed": number(items.failed),
        "on disk": in_bytes(sum(file.size for part in parts for file in part.files.values())),
        "of workers' time": in_time(sum(manifest.seconds.values())),
    }
    bad = {"failed": "bad"} if items.failed else {}
    cells = (tag("div", tag("b", figure), name, cls=bad.get(name)) for name, figure in figures.items())
    return tag("div", cells, cls="tiles")


def schema_card(dataset: Dataset) -> Html:
    """Neighbouring fields of one type share a line."""
    lines: list[tuple[list[Html], str]] = []
    for name, field in dataset.schema.items():
        if not lines or lines[-1][1] != str(field):
            lines.append(([], str(field)))
        lines[-1][0].append(tag("code", name))
    return card("Schema", table(["Fields", "Type of one row"], lines, cls="schema"), note="as open_dataset reads it")


def build_cards(manifest: Manifest) -> list[Html]:
    given = {name: value for name, value in manifest.settings.items() if value not in (None, [], "")}
    settings = [(tag("code", "--" + name.replace("_", "-")), shown(value, 400)) for name, value in given.items()]
    steps = sorted(manifest.seconds.items(), key=lambda step: -step[1])
    times = bars(
        [Bar(step, spent, in_time(spent) if spent >= 1 else f"{1000 * spent:.0f} ms") for step, spent in steps]
    )
    return [
        card("Built from", pairs([("pipeline", manifest.pipeline), *settings])),
        card("Time per step", times, note="on the workers, over all runs"),
        card("Built with", pairs([*manifest.versions.items(), ("format version", manifest.format_version)])),
    ]
