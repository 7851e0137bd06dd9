"""Put the page together, and write it beside the dataset."""

import inspect
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path
from typing import Any

from tensormill.api.opening import open_dataset
from tensormill.api.registry import find_pipeline, installed_pipeline
from tensormill.core.contract.pipeline import Drawing
from tensormill.core.driver.exports import remembered_settings
from tensormill.dataset.export_records import REPORT, REPORT_OPENING, is_report
from tensormill.dataset.manifest import Manifest
from tensormill.drawing.markup import Html, tag
from tensormill.drawing.sampling import sample_of
from tensormill.errors import Refused
from tensormill.report import plain_rows, provenance
from tensormill.report.classes import class_cards, label_balance
from tensormill.report.concerns import concerns
from tensormill.report.distributions import distribution_cards, measure
from tensormill.report.rejects import reject_cards
from tensormill.training.dataset import Dataset

# Users' text is escaped. Should that ever fail, the browser still runs nothing and fetches nothing.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True)
class Report:
    path: Path
    rows: int
    sampled_rows: int
    warnings: list[str]


def write_report(out_dir: Path, *, overwrite: bool = False, pipeline: str | None = None) -> Report:
    """Write the report of a dataset, with the drawing of the named pipeline, or else of the one that built it."""
    dataset, path = open_dataset(out_dir), out_dir / REPORT
    out = dataset.stored.store.at("..")
    if out.stat(REPORT) and not overwrite and not is_report(out):
        raise Refused(f"{path} exists, and tensormill did not make it. Move it, or add --overwrite to replace it.")
    drawing = _drawing(dataset.stored.manifest, pipeline)
    settings = dataset.stored.manifest.settings | remembered_settings(dataset.stored.store)
    sample = replace(sample_of(dataset, drawing.leave_out), settings=settings)
    label = label_balance(sample) if len(dataset) else None
    fields = measure(sample, without=[label.column] if label else []) if len(dataset) else []
    warnings = concerns(dataset.stored.manifest, fields, label)
    build = [provenance.schema_card(dataset), *provenance.build_cards(dataset.stored.manifest)]
    sections = {
        "Samples": list(drawing.draw(sample)) if len(dataset) else None,
        "Class balance": class_cards(sample, label),
        "Distributions": distribution_cards(sample, fields) if fields else None,
        "Skipped and failed": reject_cards(dataset.stored),
        "Schema and build": tag("div", build, cls="columns"),
    }
    page = _page(dataset, warnings, {title: content for title, content in sections.items() if content})
    out.put(REPORT, [REPORT_OPENING, page.encode(), b"\n"])
    return Report(path, len(dataset), len(sample.many), warnings)


def _drawing(manifest: Manifest, named: str | None) -> Drawing:
    """A user's file is run only if the command names it. A manifest can only lead to an installed pipeline."""
    pipeline = find_pipeline(named) if named else installed_pipeline(manifest.pipeline)
    drawing = inspect.getattr_static(pipeline, "drawing", None)
    if isinstance(drawing, Drawing):
        return drawing
    if named:
        raise Refused(
            f"--pipeline {named} has no drawing. Set drawing = tensormill.toolkit.Drawing(function) in its class, "
            "or leave --pipeline out."
        )
    return Drawing(plain_rows.draw)


def _page(dataset: Dataset, warnings: list[str], sections: dict[str, Any]) -> Html:
    manifest, name = dataset.stored.manifest, dataset.stored.folder.parent.resolve().name
    anchors = {title: title.lower().replace(" ", "-") for title in sections}
    head = (
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{name}: tensormill report"),
        tag("link", rel="icon", href="data:,"),
        tag("style", Html(resources.files(__package__).joinpath("style.css").read_text("utf-8"))),
    )
    links = tag("nav", (tag("a", title, href=f"#{anchor}") for title, anchor in anchors.items()))
    body = (
        tag("header", _title(name, manifest), links),
        provenance.tiles(manifest, len(dataset)),
        tag("ul", map(_warning, warnings), id="warnings") if warnings else None,
        (tag("section", tag("h2", title), content, id=anchors[title]) for title, content in sections.items()),
    )
    return tag("html", tag("head", head), tag("body", tag("main", body)), lang="en")


def _title(name: str, manifest: Manifest) -> Html:
    when = manifest.finished_at[:16].replace("T", " ")
    facts = (f"tensormill {manifest.pipeline} · built {when} UTC · digest ", tag("code", manifest.digest))
    return tag("div", tag("h1", name), tag("p", facts, cls="note"))


def _warning(text: str) -> Html:
    subject, colon, rest = text.partition(":")
    return tag("li", tag("b", subject, colon), rest)
