"""tensormill report OUT"""

from collections.abc import Sequence

from tensormill.cli import FINISHED
from tensormill.cli.parser import Parser, print_json
from tensormill.text import harmless


def run(arguments: Sequence[str]) -> int:
    parser = Parser("report")
    parser.add_dataset()
    parser.add_argument("--overwrite", action="store_true", help="replace a report.html that tensormill did not make")
    parser.add_argument("--pipeline", metavar="FILE.py:NAME", help="draw the rows with this pipeline's drawing")
    given = parser.read(arguments)
    from tensormill.report.page import write_report

    report = write_report(given["out_dir"], overwrite=given["overwrite"], pipeline=given["pipeline"])
    if given["json"]:
        print_json(report)
    else:
        print(harmless("\n".join([*report.warnings, f"Wrote {report.path}"])))
    return FINISHED
