import json
from fractions import Fraction

import pytest

from made.episodes import spec
from tensormill import Refused
from tensormill.episodes import channel_names, load_spec
from tensormill.episodes.draft.writing import spec_text


def changed(path, value):
    document = inner = spec()
    *parents, last = [int(part) if part.isdigit() else part for part in path.split(".")]
    for part in parents:
        inner = inner[part]
    inner[last] = value
    return document


@pytest.mark.parametrize("suffix", [".json", ".toml", ".yaml"])
def test_a_spec_means_the_same_in_each_format_with_a_bom_and_crlf(suffix, tmp_path):
    document = spec(hz=10, window_s=0.3, stride_s=0.1)
    path = tmp_path / f"channels{suffix}"
    path.write_bytes(spec_text(document, suffix).replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_spec(path) == load_spec(document)
    assert (load_spec(path).windowing.window_points, channel_names(str(path))) == (3, ["rss", "load", "rx"])


def test_numbers_are_exact_decimals_or_fractions():
    assert load_spec(changed("channels.0.max_gap_s", 4.35)).channels[0].max_gap_ns == 4_350_000_000
    assert load_spec(spec(hz="1/300", window_s=600, stride_s=300)).windowing.hz == Fraction(1, 300)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("format", "channels/3", '"format" cannot be "channels/3"'),
        ("windw_s", 1, 'did you mean "window_s"'),
        ("hz", 0, '"hz" must be above 0'),
        ("hz", "fast", '"hz" must be a number'),
        ("hz", True, '"hz" must be a number'),
        ("hz", "1e999999999", '"hz" must be a number'),
        ("window_s", 2.5, '"window_s" times "hz" must be a whole number'),
        ("stride_s", None, '"stride_s" is missing'),
        ("max_duration_s", 4_000_000_001, '"max_duration_s" must be above 0 and at most 4,000,000,000'),
        ("min_coverage", 80, '"min_coverage" must be at least 0 and at most 1'),
        ("streams", {}, '"streams" must name at least one'),
        ("streams.proc.required", False, 'none of the "streams" is required'),
        ("streams.proc.unit", "sec", 'stream "proc": "unit" cannot be "sec"'),
        ("streams.net.delimiter", ";;", 'stream "net": delimiter ";;"'),
        ("streams.net.file", None, 'stream "net": "file" is missing'),
        ("labels.classes", ["a", "a"], 'two of the "classes" are named "a"'),
        ("labels.stream", "proc", 'labels: give either "file"'),
        ("channels", [], '"channels" must be a list with at least one entry'),
        ("channels.1.name", "rss", 'two of the "channels" are named "rss"'),
        ("channels.0.stream", "porc", 'channel "rss" reads stream "porc", which is not defined (streams: proc, net)'),
        ("channels.0.interp", "cubic", 'channel "rss": "interp" cannot be "cubic"'),
        ("channels.0.max_gap_s", None, 'channel "rss": "max_gap_s" is missing'),
        ("channels.0.max_gap_s", -1, 'channel "rss": "max_gap_s" must be at least 0'),
        ("channels.2.interp", "mean", 'channel "rx": a counter has no "interp"'),
    ],
)
def test_a_wrong_spec_is_refused_by_file_and_field(path, value, message, tmp_path):
    (file := tmp_path / "channels.json").write_text(json.dumps(changed(path, value)))
    with pytest.raises(Refused) as refusal:
        load_spec(file)
    assert str(refusal.value).startswith(f"{file}: ") and message in str(refusal.value)
