import pytest

from tensormill.tables.dialect import Dialect
from tensormill.tables.reader import open_table

TEXT = "name,n\ncafé,1\nthé,2\n"


def names(path, **dialect):
    return open_table(path, Dialect(**dialect)).read().text("name").to_pylist()


def test_each_file_that_is_read_as_windows_1252_gets_one_notice(tmp_path, caplog):
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for path in paths:
        path.write_text(TEXT, "cp1252")
        assert names(path) == names(path) == ["café", "thé"]
    for path, message in zip(paths, caplog.messages, strict=True):
        assert str(path) in message and "Windows-1252" in message and "--encoding" in message


@pytest.mark.parametrize(("saved_as", "given"), [("utf-8", None), ("utf-16", None), ("cp1252", "cp1252")])
def test_an_encoding_that_is_no_guess_gets_no_notice(tmp_path, caplog, saved_as, given):
    (path := tmp_path / "a.csv").write_text(TEXT, saved_as)
    assert names(path, encoding=given) == ["café", "thé"]
    assert not caplog.messages
