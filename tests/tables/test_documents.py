import pytest

from tensormill import Refused
from tensormill.tables.documents import read_document

TEXTS = {"json": '{\n"hz": 1e1,\n"to": ["é"]}', "toml": 'hz = 1e1\nto = ["é"]', "yaml": "hz: 1e1\nto:\n- é"}
LAUGHS = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize("suffix", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_document_may_have_a_bom_and_crlf(tmp_path, suffix, encoding):
    (path := tmp_path / f"spec.{suffix}").write_text(TEXTS[suffix], encoding, newline="\r\n")
    assert read_document(path) == {"hz": 10.0, "to": ["é"]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"a": 1,\n}', "line [12], column"),
        ("a.json", '{"a": 1, "a": 2}', '"a" is given twice'),
        ("a.yaml", "a: 1\na: 2", '"a" is given twice'),
        ("a.json", '{"a":' * 5000 + "1" + "}" * 5000, "limit of 64 levels"),
        ("a.yaml", LAUGHS, "limit of 1,000,000 values"),
        ("a.toml", 'store = "C:\\Users"', "single quotes"),
        ("a.json", "[1]", "expected keys with values"),
    ],
    ids=range(7),
)
def test_a_bad_document_is_refused_with_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(Refused, match=f"{name}.*{message}"):
        read_document(tmp_path / name)
