"""Any text encodes as its plain twin says, which takes it a character at a time."""

import unicodedata
from collections import Counter

from tensormill.corpus import decode, encode_many
from tensormill.corpus.alphabet import load_alphabet
from tensormill.corpus.effects import Kind
from tensormill.corpus.encoder import encode_groups
from tensormill.corpus.mending import mender

LETTERS = "αβγδεζηθικλμνξοπρστυφχψω"
VARIANTS = dict(zip("ςϲϹϐϑϴϕϰϱϖ", "σσΣβθΘφκρπ", strict=True))
MARKS = {"\u0301": (12, 1), "\u0300": (12, 2), "\u0342": (12, 3), "\u0302": (12, 3), "\u0313": (4, 1)}
MARKS |= {"\u0314": (4, 2), "\u0345": (2, 1), "\u0308": (1, 1)}
PUNCT = {",": 1, "\u00b7": 2, ":": 3, ".": 4, ";": 5, "?": 5, "!": 5}
SIGNS = "".join([*MARKS, *PUNCT]) + "   \n\u00a0\u037e\u0387\u0323\u0344\u061f\u02bc\u00ad[]-é1ϝ΅\ud800\0\U000e0100"
GREEK = LETTERS + LETTERS.upper() + "".join(map(chr, range(0x1F00, 0x2000))) + "".join(VARIANTS)


def kind_of(c):
    category = unicodedata.category(c)[0]
    fits = {
        Kind.IGNORED: ord(c) >= 0x20000,
        Kind.ARCHAIC: 0x370 <= ord(c) <= 0x373 or 0x3D8 <= ord(c) <= 0x3E1 or c in "ϷϸϺϻ",
        Kind.MARK: c in MARKS,
        Kind.OTHER_MARK: category == "M",
        Kind.SPACE: c.isspace(),
        Kind.SENTENCE_END: c in ".;!?\u061f",
        Kind.FOREIGN: c.isascii() and c.isalpha(),
        Kind.DIGIT: c.isdigit(),
        Kind.SEPARATOR: c == "\u02bc" or category in "PS",
    }
    return next((kind for kind, fit in fits.items() if fit), Kind.IGNORED)


def plain_encode(text, min_share):
    """None, or the planes as lists with the counts of each kind, conflicts, orphans and what was lost."""
    letters, kinds, orphans, lost = [], Counter(), 0, []
    for c in (VARIANTS.get(c, c) for c in unicodedata.normalize("NFD", text)):
        if c in LETTERS + LETTERS.upper():
            letters.append({"chars": LETTERS.index(c.lower()), "cap": c.isupper(), "gap": []})
            continue
        kinds[kind := kind_of(c)] += 1
        if letters:
            letters[-1]["gap"].append(c)
        orphans += not letters and kind in (Kind.MARK, Kind.OTHER_MARK)
        lost += [c] * (kind == Kind.ARCHAIC or (kind == Kind.OTHER_MARK and bool(letters)))
    if not letters or len(letters) / (len(letters) + kinds[Kind.FOREIGN]) < min_share:
        return None
    breaks, conflicts = {Kind.IGNORED: 0, Kind.MARK: 0, Kind.OTHER_MARK: 0, Kind.SENTENCE_END: 2}, 0
    for letter in letters:
        gap = letter.pop("gap")
        marks = sorted({MARKS[c] for c in gap if c in MARKS})
        letter["dia"] = sum(weight * value for weight, value in dict(marks).items())
        letter["boundary"] = max((breaks.get(kind_of(c), 1) for c in gap), default=0)
        letter["punct"] = max((PUNCT.get(c, 0) for c in gap), default=0)
        conflicts += len(marks) - len(dict(marks))
    letters[-1]["boundary"] = 2
    del kinds[Kind.MARK]
    return {name: [one[name] for one in letters] for name in letters[0]}, kinds, conflicts, orphans, sorted(lost)


def check(texts, min_share):
    (group,) = encode_groups(texts, load_alphabet("greek"), min_share)
    for row, (text, planes) in enumerate(zip(texts, encode_many(texts, min_share=min_share), strict=True)):
        kinds = Counter({kind: group.kinds[row, kind] for kind in Kind if kind != Kind.MARK})
        counters = kinds, group.conflicts[row], group.orphans[row], sorted(group.lost[row])
        found = planes and ({name: plane.tolist() for name, plane in planes.items()}, *counters)
        assert found == plain_encode(text, min_share), ascii(text)


def once(rng):
    def character():
        point = rng.randrange(rng.choice([0x500, 0x3000, 0x30000, 0x110000]))
        return rng.choice([rng.choice(GREEK), rng.choice(GREEK), rng.choice(SIGNS), chr(point)])

    texts = ["".join(character() for _ in range(rng.randrange(30))) for _ in range(rng.randint(1, 6))]
    check(texts, rng.choice([0.0, 0.95]))
    name = rng.choice(["greek", "latin"])
    for planes in filter(None, encode_many(map(mender(["all"], load_alphabet(name)), texts), name, 0.0)):
        assert encode_many([decode(planes, name)], name)[0]["chars"].tolist() == planes["chars"].tolist()
