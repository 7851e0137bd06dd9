import nbformat
from nbclient import NotebookClient

from made.tables import write_table

BUILD = """
import tensormill
source = tensormill.sources.rows("t.jsonl")
tensormill.map(lambda row: {"codes": list(row["text"].encode())}, source, "out", keep="all", workers=1)
"""


def test_a_notebook_shows_a_bar_and_tables_in_which_text_stays_text(tmp_path):
    write_table(tmp_path / "t.jsonl", [{"text": f"<b>row {n}</b>", "<i>": n / 3} for n in range(8)])
    notebook = nbformat.v4.new_notebook(
        cells=list(map(nbformat.v4.new_code_cell, [BUILD, "tensormill.open_dataset('out')"]))
    )
    NotebookClient(notebook, timeout=400, startup_timeout=200, resources={"metadata": {"path": tmp_path}}).execute()
    bar, summary, rows = (one.data["text/html"] for cell in notebook.cells for one in cell.outputs if "data" in one)
    (tmp_path / "shown.html").write_text(bar + summary + rows)
    assert '<progress value="8" max="8"' in bar
    assert "map: finished" in summary
    assert "8 rows in" in rows and "&lt;b&gt;row 4" in rows and "row 5" not in rows and "<i>" not in rows
