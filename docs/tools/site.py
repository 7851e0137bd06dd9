"""MkDocs hooks that make the README the home page, and bring along the files outside docs/ that pages link to."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[2]


def on_files(files, config):
    notebooks = sorted(ROOT.glob("notebooks/*.ipynb"))
    listing = "# Notebooks\n\nOpen these in Jupyter:\n\n" + "".join(
        f"- [{one.name}]({one.name})\n" for one in notebooks
    )
    home = (ROOT / "README.md").read_text().replace("](docs/", "](").replace("](notebooks)", "](notebooks/index.md)")
    files.append(File.generated(config, "index.md", content=home))
    files.append(File.generated(config, "notebooks/index.md", content=listing))
    for path in [*notebooks, ROOT / "LICENSE"]:
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, **_):
    """A bar in a table's code is escaped for GitHub, and MkDocs would show the backslash."""
    markdown = re.sub(
        r"(?m)^\|.*", lambda row: re.sub(r"`[^`]*`", lambda code: code[0].replace("\\|", "|"), row[0]), markdown
    )
    return markdown.replace("](../", "](")
