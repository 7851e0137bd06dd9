import numpy as np
import pytest

import tensormill
from commands import cli
from tensormill import Item, ItemError, Pipeline, Refused, Skip
from tensormill.drawing import sampling
from tensormill.report.page import write_report

HTML = '<marquee onstart="console.error(1)">&amp;</style>'


def pipeline(count, process, **members):
    items = {"items": lambda self: (Item(f"{HTML}{n}", n) for n in range(count)), "process": process}
    return type("Own", (Pipeline,), items | members)


@pytest.fixture(scope="module")
def out_dir(client, tmp_path_factory):
    def process(self, item):
        n = item.value
        if n % 20 == 1:
            raise ItemError(f"line {n} of 'file-{n}' holds {HTML}")
        if n % 20 in (2, 3):
            return Skip(HTML if n % 20 == 2 else "too short")
        with tensormill.timed(HTML):
            signal = np.random.default_rng(n).normal(size=(10 + n % 3, 3))
            signal[:, 1], signal[:5, 2] = 7, np.nan
            return {"label": HTML if n == 0 else "ab"[n % 2], HTML: n * 1.5, "signal": signal, "gain": 2}

    schema = {
        "label": tensormill.Field("string"),
        HTML: tensormill.Field("float64"),
        "signal": tensormill.Field("float64", (None, 3)),
        "gain": tensormill.Field("int64"),
    }
    folder = tmp_path_factory.mktemp("own")
    tensormill.build(pipeline(200, process, schema=lambda self: schema), folder, client)
    return folder


def test_html_in_labels_keys_names_reasons_and_steps_is_shown_as_text(show, out_dir):
    page = show(out_dir)
    for part in ("warnings", "samples", "class-balance", "distributions", "skipped-and-failed", "schema-and-build"):
        assert HTML in page.inner_text(f"#{part}")


def test_classes_and_reasons_are_counted(show, out_dir):
    page = show(out_dir)
    assert page.locator("#class-balance .amount:not(.note)").all_inner_texts() == ["1", "89", "80"]
    cells = page.locator(".rejects td:not(:last-child)").all_inner_texts()
    assert cells == ["10", f"line 1 of 'file-1' holds {HTML} and the like", "10", HTML, "10", "too short"]


def test_the_command_warns_of_failures_constants_masking_and_rare_classes(out_dir):
    assert cli("report", out_dir, "--json").json == {
        "path": str(out_dir / "report.html"),
        "rows": 170,
        "sampled_rows": 170,
        "warnings": [
            "Failed items: 10 of 200 have no rows.",
            "Constant in the rows looked at: signal[1], gain.",
            "Heavily masked or missing: signal[2] (45.5%).",
            f"Rare classes of label: {HTML} (1 row), in all 170 rows.",
        ],
    }


@pytest.fixture
def small_sample(monkeypatch):
    for name, most in {"_RANGES": 2, "_RANGE_ROWS": 10, "_COLUMN_ROWS": 12, "_ARRAY_ROWS": 5}.items():
        monkeypatch.setattr(sampling, name, most)


def test_a_large_dataset_is_sampled_from_a_few_of_its_parts(out_dir, small_sample):
    sample = sampling.sample_of(tensormill.open_dataset(out_dir))
    assert (len(set(sample.many)), len(set(sample.few) & set(sample.many))) == (12, 5)
    assert sample.many.min() < 85 < sample.many.max()
    assert set(sample.many) <= {*range(10), *range(160, 170)}
    assert "Of a sample of 12 of the 170 rows. For arrays, 5 of those." in write_report(out_dir).path.read_text()


def test_the_sample_is_the_same_wherever_parts_end(build, tmp_path, small_sample):
    def sampled(name, *counts):
        for count in counts:  # Each build adds parts of its own.
            build(pipeline(200, lambda self, item: {"n": item.value}), tmp_path / name, limit=count)
        sample = sampling.sample_of(tensormill.open_dataset(tmp_path / name))
        return sample.column("n", sample.many).tolist(), sample.column("n", sample.few).tolist()

    assert sampled("at-once", 200) == sampled("in-steps", 3, 150, 195, 200)


def test_a_users_file_draws_the_rows_only_when_the_command_names_it(build, show, tmp_path):
    (tmp_path / "own.py").write_text(
        "from tensormill import Item, Pipeline, toolkit\n"
        "def draw(sample):\n"
        "    for place in sample.spread(2):\n"
        "        yield toolkit.card(f'<marquee>{sample.row(place)[\"n\"]}')\n"
        "class Own(Pipeline):\n"
        "    drawing = toolkit.Drawing(draw, leave_out=['n'])\n"
        "    def items(self): return [Item(str(n), n) for n in range(4)]\n"
        "    def process(self, item): return {'n': item.value}\n"
    )
    name = f"{tmp_path}/own.py:Own"
    build(name)
    assert show(tmp_path / "out").locator("#samples h3").all_inner_texts() == ["0", "1", "2", "3"]
    page = show(tmp_path / "out", pipeline=name)
    assert page.locator("#samples h3").all_inner_texts() == ["<marquee>1", "<marquee>3"]
    assert page.locator("#distributions").count() == 0


@pytest.mark.parametrize("own", ["a sketch", lambda self: 1 / 0])
def test_a_users_own_attribute_named_drawing_is_left_alone(build, tmp_path, monkeypatch, own):
    mixin = type("Mixin", (), {"drawing": own})
    installed = type("Installed", (pipeline(3, lambda self, item: {"n": item.value}), mixin), {})
    assert installed.drawing is own
    build(installed)
    for finder in ("installed_pipeline", "find_pipeline"):
        monkeypatch.setattr(f"tensormill.report.page.{finder}", lambda name: installed)
    assert "row 2" in write_report(tmp_path / "out").path.read_text()
    with pytest.raises(Refused, match="has no drawing"):
        write_report(tmp_path / "out", pipeline="installed")


def test_only_a_report_of_ours_is_replaced_without_overwrite(build, tmp_path):
    build(pipeline(3, lambda self, item: {"n": item.value}))
    path = tmp_path / "out/report.html"
    path.write_text("my own report")
    with pytest.raises(Refused, match="--overwrite"):
        write_report(tmp_path / "out")
    assert path.read_text() == "my own report"
    first = write_report(tmp_path / "out", overwrite=True).path.read_bytes()
    assert write_report(tmp_path / "out").path.read_bytes() == first


def test_a_dataset_without_rows_still_shows_why(build, show, tmp_path):
    build(pipeline(3, lambda self, item: Skip("not today")))
    page = show(tmp_path / "out")
    assert "No rows" in page.inner_text("#warnings")
    assert "not today" in page.inner_text("#skipped-and-failed")


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid value")
def test_odd_shapes_and_extreme_values_are_drawn(build, show, tmp_path):
    def process(self, item):
        n = item.value
        return {
            "huge": [1e308, -1e308, np.inf, np.nan][n],
            "wide": np.uint64(2**64 - 1 - n),
            "signed": [-(2**63), 2**63 - 1][n % 2],
            "label": [None, True][n % 2 == 0],
            "bytes": b"\xff\x00",
            "text": "x" * 100_000 + "\x1b",
            "never": np.full(20, np.nan),
            "long": np.arange(5000.0) * n,
            "complex": np.full((9, 9), 1j * n),
            "photo": np.full((9, 9, 3), n, np.float16),
            "grey": np.ones((2, 9, 9), bool),
            "video": np.ones((5, 6, 7, 8), np.int8) * n,
            "none": np.zeros((3, 0)),
        }

    build(pipeline(4, process))
    page = show(tmp_path / "out")
    assert page.locator("#samples .card").count() == 4
    assert (tmp_path / "out/report.html").stat().st_size < 200_000
