"""What a new version costs on disk when one input of many has changed."""

from benchmarks.engine import build, make_files
from benchmarks.measure import at_most


def run(folder, scale):
    count, out = round(300_000 * scale), folder / "out"
    raw = make_files(folder / "raw", count)
    build(raw, "quick", out)
    before = _megabytes(out)
    sorted(raw.glob("*/*000.txt"))[count // 2000].write_text("edited")
    assert "1 built" in build(raw, "quick", out, fresh=False).stderr
    how = f"the dataset had {before:.1f} MB"
    yield at_most(f"a version with 1 of {count:,} inputs changed", _megabytes(out) - before, 10, how, " MB")


def _megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
