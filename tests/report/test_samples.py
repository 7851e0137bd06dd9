import csv
import importlib
import json
import shutil

import numpy as np
import pytest

import needs
from made import corpus, episodes, media, positions
from tensormill.positions import policy_index
from tensormill.positions.drawing import legal_moves
from tensormill.simulate.drawing import explained_shares

HTML = "<marquee>&amp;"

REAL = {
    "episodes": ("svg.trace", {"store": "pump/store", "channels": "pump/channels.json"}, {"limit": 10}),
    "positions": ("svg.board .move", {"db": "positions.sqlite", "onnx": "maia-1500.onnx"}, {"limit": 60}),
    "corpus": (".passage", {"input": "corpus.jsonl"}, {"limit": 300}),
    "simulate": ("svg.dots", {"parameters": "eye_aberrations.csv"}, {"generators": "eye", "num_samples": 60}),
    "media": ("img.thumbnail", {"manifest": "photos_small.csv"}, {"kind": "image", "size": "96x96"}),
}


@pytest.mark.parametrize("name", REAL)
def test_the_report_of_real_data_draws_its_samples(build, show, tmp_path, name):
    drawn, paths, settings = REAL[name]
    build(name, **{key: str(needs.shared(name, path)) for key, path in paths.items()}, **settings, export="none")
    assert show(tmp_path / "out").locator(f"#samples {drawn}").count() >= 6


@pytest.mark.parametrize("name", [*REAL, "files"])
def test_a_report_needs_neither_the_inputs_nor_more_than_one_item(build, show, tmp_path, name):
    (tmp_path / "in").mkdir()
    build(name, **importlib.import_module(f"made.{name}").settings(tmp_path / "in"), limit=1, export="none")
    shutil.rmtree(tmp_path / "in")
    assert show(tmp_path / "out").locator("#samples .card").count() > 0


def test_traces_show_masks_and_labels_and_html_in_a_name_as_text(build, show, tmp_path):
    settings = episodes.settings(tmp_path)
    spec = json.loads(settings["channels"].read_text())
    spec["labels"]["classes"].append(HTML)
    spec["channels"][3]["name"] = HTML
    settings["channels"].write_text(json.dumps(spec))
    build("episodes", **settings, export="none")

    page = show(tmp_path / "out")

    first = page.locator("#samples .card").first
    assert first.locator("h3").inner_text() == "machine-1/run-007"  # the one without a net stream
    assert first.locator(".traces .name").all_inner_texts() == [channel["name"] for channel in spec["channels"]]
    assert first.locator(".legend span").all_inner_texts() == ["idle", "compute", "transfer", "masked"]
    assert first.locator(".trace").last.locator(".masked").get_attribute("d") == "M0 0H1175V100H0z"
    assert "missing_stream:net" in page.inner_text("#samples")
    assert f"Rare classes of y: {HTML} (0 rows)" in page.inner_text("#warnings")


def test_records_are_decoded_and_tiers_are_weighed_in_letters(build, show, tmp_path):
    texts = {"pristine": "Ἐν ἀρχῇ ἦν ὁ λόγος.", HTML: "καὶ θεός"}
    lines = [{"id": tier, "tier": tier, "text": text} for tier, text in texts.items()]
    build("corpus", input=[str(corpus.write_jsonl(tmp_path / "in.jsonl", lines))], export="none")

    page = show(tmp_path / "out")

    assert page.locator(".passage").all_inner_texts() == list(texts.values())
    mix = page.locator("#samples .bars").first
    assert mix.locator(".name, .amount").all_inner_texts() == [HTML, "7", "33.3%", "pristine", "14", "66.7%"]


def test_html_in_a_positions_column_is_shown_as_text(build, show, tmp_path):
    rows = [(number, fen, HTML) for number, fen in enumerate(positions.FENS[:2])]
    db = positions.write_table(tmp_path / "labelled.sqlite", "id INTEGER PRIMARY KEY, fen, label", rows)
    build("positions", db=db, onnx=positions.write_network(tmp_path / "net.onnx"), export="none")
    assert HTML in show(tmp_path / "out").inner_text("body")


def test_html_in_a_parameters_name_is_shown_as_text(build, show, tmp_path):
    (tmp_path / "p.csv").write_text(f"name,min,max,domain\n{HTML},0,1,in\n")
    build("simulate", parameters=tmp_path / "p.csv", num_samples=5, export="none")
    assert HTML in show(tmp_path / "out").inner_text("body")


@pytest.mark.parametrize("features", ["stft", "raw"])
def test_clips_are_drawn_above_their_labels(build, show, tmp_path, features):
    settings = media.audio_settings(tmp_path)
    with open(settings["manifest"], "w", newline="") as file:
        csv.writer(file).writerows([("path", "label"), ("0.wav", HTML), ("3.wav", "high")])
    build("media", **settings, features=features, export="none")

    page = show(tmp_path / "out")

    assert page.locator("figcaption b").all_inner_texts() == [HTML, "high"]
    assert page.locator("figure .curve" if features == "raw" else "figure .heat").count() == 2


@pytest.mark.parametrize(
    "fen",
    [
        *positions.FENS,
        "r3k2r/1P6/8/3pP3/8/8/8/R3K2R w KQkq d6 0 1",
        "r3k2r/8/8/8/8/8/1p6/R3K2R b KQkq - 0 1",
        "7k/5Q2/6K1/8/8/8/8/8 b - - 0 1",
    ],
)
def test_the_moves_that_may_be_shown_are_the_legal_ones_with_their_softmax(fen):
    legal = [move.uci() for move in needs.module("chess").Board(fen).legal_moves]
    policy = np.random.default_rng(0).normal(size=1858)
    weights = {move: np.exp(policy[policy_index(move, fen)]) for move in legal}

    found = legal_moves(fen, policy, 1)

    assert [move for move, _ in found] == sorted(legal, key=weights.get, reverse=True)
    assert dict(found) == pytest.approx({move: weight / sum(weights.values()) for move, weight in weights.items()})


def test_an_output_is_plotted_against_the_input_that_it_follows_even_in_a_bowl():
    first, second = np.random.default_rng(0).uniform(-1, 1, (2, 500))
    shares = explained_shares([first, second], [second**2 + first / 10, first, np.ones(500)])
    assert shares.argmax(0)[:2].tolist() == [1, 0]
    assert shares[:, 2].tolist() == [0, 0]
