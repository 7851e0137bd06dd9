"""Tables of free text: without a header, or with quotes that are only characters."""

import csv

import pytest

import tensormill
from tensormill import Refused, open_dataset

TEXTS = ['"Hello" she said', '"never closed', "#tag, and; more", 'closed at last"', '"whole"', 'a 5" disk', "plain"]
ROWS = [{"label": place % 2, "text": text} for place, text in enumerate(TEXTS)]


def same(row):
    return row


@pytest.fixture
def built(quick, tmp_path):
    def build(path, **settings):
        assert quick("map", rows=path, function=same, **settings).items.failed == 0
        return list(open_dataset(tmp_path / "out"))

    return build


def write_csv(path, rows, delimiter=","):
    with open(path, "w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


@pytest.mark.parametrize("header", ["label\ttext\n", ""])
def test_quotes_in_plain_tsv_are_characters(built, tmp_path, header):
    (path := tmp_path / "a.tsv").write_text(header + "".join(f"{row['label']}\t{row['text']}\n" for row in ROWS))
    assert built(path, column_names=None if header else ["label", "text"]) == ROWS


@pytest.mark.parametrize("more", [[], [{"label": 1, "text": "two\nlines"}]])
def test_quoted_tsv_is_still_unquoted(built, tmp_path, more):
    path = write_csv(tmp_path / "a.tsv", [["label", "text"], *(row.values() for row in ROWS + more)], "\t")
    assert built(path) == ROWS + more


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_no_row_of_a_file_without_a_header_is_lost(built, tmp_path, delimiter):
    rows = [{"text": text, "label": 1} for text in [*TEXTS, "two\nlines"]]
    path = write_csv(tmp_path / "a.csv", [row.values() for row in rows], delimiter)
    assert built(path, column_names=["text", "label"]) == rows


def test_other_names_compute_the_rows_again(built, tmp_path):
    path = write_csv(tmp_path / "a.csv", [["x", "y"]])
    assert built(path, column_names=["a", "b"]) == [{"a": "x", "b": "y"}]
    assert built(path, column_names=["b", "a"], allow_drop=True) == [{"a": "y", "b": "x"}]


def test_each_line_of_plain_text_is_a_row(built, tmp_path):
    lines = ['{"no": "JSON"}', *TEXTS, "a\ttab"]
    (tmp_path / "books").mkdir()
    (tmp_path / "books/a.txt").write_text("\n\n".join(lines))
    assert built(tmp_path / "books", column_names=["text"]) == [{"text": line} for line in lines]


def test_the_refusal_of_a_table_of_numbers_alone_names_the_cure(built, tmp_path):
    with pytest.raises(Refused, match="give --column-names"):
        built(write_csv(tmp_path / "a.csv", [[3, 1, 4], [1, 5, 9]]))


def test_json_takes_no_column_names(built, tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"text": "a"}\n')
    with pytest.raises(Refused, match="Leave out --column-names"):
        built(path, column_names=["text"])


@pytest.mark.parametrize(
    ("text", "warns"),
    [
        ("3,A title\n4,Another\n", True),
        ("ham,Hello\nham,Bye\nspam,Win\nham,So\n", True),
        ("text\nhello; there\ngood; morning\n", True),
        ("It was a dark and stormy night\nand so on\n", True),
        ("label,text\n1,text\n2,b\n", False),
        ('id,"two\nlines"\n1,a\n', False),
    ],
)
def test_a_row_that_is_taken_for_a_header_is_mentioned(tmp_path, caplog, text, warns):
    (path := tmp_path / "a.csv").write_text(text)
    source = tensormill.sources.rows(path)
    list(source.list(next(source.blocks())))
    assert ("--column-names" in caplog.text) == warns


def test_telephone_numbers_keep_their_plus(built, tmp_path):
    (path := tmp_path / "a.csv").write_text("phone,change\n+447911123456,+35\n+12025550123,-2\n")
    assert built(path) == [{"phone": "+447911123456", "change": 35}, {"phone": "+12025550123", "change": -2}]


def test_named_columns_stay_text(built, tmp_path):
    (path := tmp_path / "a.csv").write_text("Version,day,n\n1.10,2026-01-02,1\n1.1,,2\n")
    assert [row["Version"] for row in built(path, key="n")] == [1.1, 1.1]
    assert built(path, key="n", text_columns=["version", "day"]) == [
        {"Version": "1.10", "day": "2026-01-02", "n": 1},
        {"Version": "1.1", "day": None, "n": 2},
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("a.csv", "zip,n\n1,2\n", 'no column "zap".*zip'), ("a.jsonl", '{"zap": 1}\n', "Leave out --text-columns")],
)
def test_text_columns_that_cannot_apply_are_refused(built, tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(Refused, match=message):
        built(tmp_path / name, text_columns=["zap"])
