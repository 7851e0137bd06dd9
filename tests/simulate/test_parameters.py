import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from needs import shared
from tensormill import Refused
from tensormill.simulate import read_parameters
from tensormill.simulate.parameters import Parameter, by_dataset

CLEAN = """\
name;min;max;domain;role_Net;weight_Net;unit
Länge;0.5;1.25;in;feature;0.0;µm
b;-3;4;in;ignore;0.0;
y;0.0;0.0;out;target;2.5;s
"""


@pytest.fixture
def read(tmp_path):
    def run(content):
        path = tmp_path / "p.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_parameters(path)

    return run


@pytest.mark.parametrize(
    ("name", "widths", "networks"),
    [
        ("aberrations", {"eye": 49, "aberration": 28}, ["AberrationEstimator"]),
        ("reconstruction", {"eye": 47, "aberration": 28}, ["AberrationEstimator", "EyeEstimator"]),
        ("refocusing", {"eye": 47, "refocus": 2}, ["RefocusEstimator"]),
    ],
)
def test_the_real_files_load_unchanged(name, widths, networks):
    parameters = read_parameters(shared("simulate", f"eye_{name}.csv"))
    assert {dataset: len(columns) for dataset, columns in by_dataset(parameters).items()} == widths
    assert list(parameters[0].roles) == networks


def test_a_line_keeps_its_role_its_weight_as_a_target_and_other_headers(read):
    first, _, last = read(CLEAN)
    assert first == Parameter("Länge", 0.5, 1.25, "in", roles={"Net": "feature"}, attributes={"unit": "µm"})
    assert (last.weights, last.line) == ({"Net": 2.5}, 4)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(";", ","),
        CLEAN.replace(";", "\t"),
        CLEAN.replace(".", ","),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("ä", "a\u0308"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        "My sweep, June\n\n" + CLEAN + ";;;;;;\n",
        CLEAN.replace("name;min;max;domain;role_Net;weight_Net", " Name ;MIN;Max;Domain;Role Net;WEIGHT_NET"),
        CLEAN.replace("feature", " Feature "),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, content):
    assert read(content) == read(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("b;-3", "Länge;-3", 'line 3: the name "Länge" is a duplicate of line 2'),
        ("-3;4", "5;4", 'line 3: "b" has min 5.0 above max 4.0'),
        ("ignore", "featur", 'line 3, column "role_Net": "featur" is unknown; did you mean "feature"'),
        ("4;in;ignore;0.0;", "4;in", "line 3: 4 cells, but the header has 7"),
        ("-3;4", ";4", 'line 3, column "min": "" is not a finite number'),
        ("-3;4", "-3;inf", 'line 3, column "max": "inf" is not a finite number'),
        ("2.5", "-1", 'line 4, column "weight_Net"'),
        ("4;in", "4;In", 'line 3: the domain "In" is "in" on line 2'),
        (";out;", ";../out;", "line 4: the domain .* cannot name a dataset's file"),
        ("b;", "sample_idx;", "line 3: .* number the samples"),
        ("domain", "dmain", 'no column "domain"; did you mean "dmain"'),
        ("unit", "role_net", '2 headers are "rolenet"'),
    ],
)
def test_a_bad_line_is_refused_by_its_number(read, old, new, message):
    with pytest.raises(Refused, match=message):
        read(CLEAN.replace(old, new))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0;1;in;log-uniform;", "min must be above 0"),
        ("0.5;3;in;integer;", "must be whole numbers"),
        ("0;3;in;integer;5", "5 steps but only 4 whole values"),
        ("0;1;in;normal;3", "cannot be normal"),
        ("0;1;in;;1", "cannot include both ends"),
        ("0;1;in;;2.5", "not a count of steps"),
        ("0;1;in;gauss;", '"gauss" is unknown'),
    ],
)
def test_a_distribution_or_grid_that_cannot_be_is_refused(read, line, message):
    with pytest.raises(Refused, match=f"line 2.*{message}"):
        read(f"name;min;max;domain;distribution;steps\nx;{line}\n")


def test_an_ambiguous_number_names_the_setting_that_settles_it(read):
    with pytest.raises(Refused, match="--decimal"):
        read("name;min;max;domain\nx;0;1,234;in\n")


def test_a_mistyped_header_is_pointed_out(read, monkeypatch):
    said = []
    monkeypatch.setattr(logging.getLogger("tensormill"), "warning", lambda text, *more: said.append(text % more))
    assert read("name;min;max;domain;step\nx;0;1;in;5\n")[0].attributes == {"step": "5"}
    assert '"step" is kept as an attribute' in said[0]


_BOUNDS = st.lists(st.floats(-1e100, 1e100), min_size=2, max_size=2).map(sorted)
_LINE = st.tuples(_BOUNDS, st.sampled_from(["in", "out", "3 d"]), st.sampled_from(["feature", "target", "ignore"]))


@given(st.dictionaries(st.from_regex(r"[A-Za-z][A-Za-z0-9_]{0,7}", fullmatch=True), _LINE, min_size=1, max_size=8))
def test_any_clean_file_reads_as_splitting_its_lines_would(tmp_path_factory, lines):
    text = "".join(f"{name};{low!r};{high!r};{domain};{role}\n" for name, ((low, high), domain, role) in lines.items())
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("name;min;max;domain;role_N\n" + text)
    plain = [(a, float(b), float(c), d, e) for a, b, c, d, e in (line.split(";") for line in text.splitlines())]
    assert [(p.name, p.min, p.max, p.dataset, p.roles["N"]) for p in read_parameters(path)] == plain
