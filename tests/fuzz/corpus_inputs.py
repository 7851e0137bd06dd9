"""A damaged corpus file or alphabet is read or refused, and a worker finds each record that the driver listed."""

import contextlib
import tempfile
from pathlib import Path

from tensormill import Batch, Refused
from tensormill.corpus.pipeline import Corpus

SAMPLES = {
    "a.jsonl": '{"id": "a", "text": "λόγος ἦν", "clean": 0.5, "tpq": -350, "taq": "12"}\n{"Text": "\\u03b1\\n"}\n',
    "a.csv": 'id;text;clean;tier\na;"λόγος; ἦν";0,5;bronze\nb;θεός;;\n',
    "a.txt": "Ἐν ἀρχῇ\nἦν ὁ λόγος.",
    "a.xml": '<?xml version="1.0" encoding="UTF-8"?><!DOCTYPE TEI [<!ENTITY a "α">]><TEI><text><body><p>λό<lb '
    'break="no"/>γος&a;<choice><sic>α</sic><corr>β</corr></choice><note>n</note></p></body></text></TEI>',
    "a.toml": 'letters = "αβγ"\nforeign = ["a-z"]\npunct = [","]\nvariants = {"ς" = "γ"}\n'
    '[[marks]]\nvalues = ["\\u0301"]\nwritten = 1\n',
}
PIECES = [
    b'"',
    b"\n",
    b"\r",
    b"\xff",
    b"\0",
    b"\\ud800",
    b"[" * 3000,
    b"<p>" * 300,
    b"9" * 5000,
    b"NaN",
    b"null",
    b"{}",
]
PIECES += [b"[]", b"true", b"1e999", b"\xef\xbb\xbf", b"&#0;", b";", b",", b"-", b"hex", b"idna"]


def mutated(rng, content):
    for _ in range(rng.randrange(4)):
        start = rng.randrange(len(content) + 1)
        other = content[rng.randrange(len(content) + 1) :][: rng.randrange(30)]
        piece = rng.choice([b"", other, rng.choice(PIECES), rng.randbytes(1)])
        content = content[:start] + piece + content[start + rng.choice([0, 0, 1, 3, 5, 9]) :]
    return content


def once(rng):
    name = rng.choice(list(SAMPLES))
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(Refused):
        path, text = Path(folder, name), Path(folder, "b.txt")
        path.write_bytes(mutated(rng, SAMPLES[name].encode()))
        text.write_text("άβ γς, abc", encoding="utf-8")
        pipeline = Corpus(input=text, alphabet=path) if name == "a.toml" else Corpus(input=path)
        pipeline.check()
        items = list(pipeline.items())
        pipeline.setup()
        result = pipeline.process_batch(Batch(items))
        assert len(result.values.get("id", ())) + len(result.rejected) == len(items)
