"""Text into planes, many records to each numpy call."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tensormill.corpus.alphabet import Alphabet, AlphabetLike, load_alphabet
from tensormill.corpus.effects import BOUNDARY_AT, CAP_AT, LETTER, MARKS_AT, PUNCT_AT, Effects, Kind, effects_of
from tensormill.corpus.planes import PLANES, SENTENCE, Ints, Plane
from tensormill.dataset.rows import offsets_of

MIN_SHARE = 0.95
_CHARACTERS_A_CALL = 1 << 16  # so that each temporary stays in the cache
_FEW_COMPOUNDS = 24
_KINDS = len(Kind)

Masks = NDArray[np.uint32]


@dataclass(frozen=True)
class Encoded:
    """`planes` hold the `kept` records end to end. All else has an entry for every record.

    `kinds` is [records, Kind] and counts what is no letter. `lost` has its archaic letters and unencoded marks.
    """

    planes: dict[str, Plane]
    kept: NDArray[np.bool_]
    letters: Ints
    kinds: Ints
    conflicts: Ints
    orphans: Ints
    lost: list[str]


def encode(text: str, alphabet: AlphabetLike = "greek", min_share: float = MIN_SHARE) -> dict[str, Plane] | None:
    """A record's planes by name, or None if it has no letters or too many foreign ones."""
    return encode_many([text], alphabet, min_share)[0]


def encode_many(
    texts: Iterable[str], alphabet: AlphabetLike = "greek", min_share: float = MIN_SHARE
) -> list[dict[str, Plane] | None]:
    """`encode` for each text, and much faster than a call for each."""
    results: list[dict[str, Plane] | None] = []
    for group in encode_groups(texts, load_alphabet(alphabet), min_share):
        chars, boundary, dia, cap, punct = map(group.planes.__getitem__, PLANES)
        results += [
            {"chars": chars[a:b], "boundary": boundary[a:b], "dia": dia[a:b], "cap": cap[a:b], "punct": punct[a:b]}
            if b > a
            else None
            for a, b in pairwise(offsets_of(group.letters * group.kept).tolist())
        ]
    return results


def encode_groups(texts: Iterable[str], alphabet: Alphabet, min_share: float) -> Iterator[Encoded]:
    effects = effects_of(alphabet)
    group, size = [], 0
    for text in texts:
        group.append(text)
        if (size := size + len(text) + 1) >= _CHARACTERS_A_CALL:
            yield _encode_group(_scan(group, effects), effects, min_share)
            group, size = [], 0
    if group:
        yield _encode_group(_scan(group, effects), effects, min_share)


@dataclass(frozen=True)
class _Scan:
    """Texts end to end, parted into letters and the others: the few characters in the gaps between them."""

    starts: Ints  # [records + 1]
    points: NDArray[np.uint32]
    letters: Masks
    others: Masks
    other_places: Ints


def _scan(texts: Sequence[str], effects: Effects) -> _Scan:
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
    masks = effects.masks.take(points, mode="wrap")
    is_letter = masks >= LETTER
    places = np.flatnonzero(~is_letter)
    others = masks.take(places)
    kinds = others.astype(np.uint8)
    if (kinds == Kind.UNSEEN.value).any():
        effects.learn(points[places[kinds == Kind.UNSEEN.value]])
        return _scan(texts, effects)
    if (kinds == Kind.COMPOUND.value).any():
        compounds = np.unique(points[places[kinds == Kind.COMPOUND.value]]).tolist()
        return _scan(_spelled_out(texts, compounds, effects.alphabet), effects)
    return _Scan(offsets_of(list(map(len, texts))), points, masks.take(np.flatnonzero(is_letter)), others, places)


def _spelled_out(texts: Sequence[str], points: list[int], alphabet: Alphabet) -> Sequence[str]:
    spellings = {point: alphabet.spelled_out(chr(point)) for point in points}
    if len(spellings) > _FEW_COMPOUNDS:
        return [text.translate(spellings) for text in texts]
    for point, spelling in spellings.items():
        texts = [text.replace(chr(point), spelling) for text in texts]
    return texts


def _encode_group(scan: _Scan, effects: Effects, min_share: float) -> Encoded:
    count, kind = len(scan.starts) - 1, scan.others.astype(np.uint8)
    others_before = np.searchsorted(scan.other_places, scan.starts)
    letters_before = scan.starts - others_before
    record = np.repeat(np.arange(count), np.diff(others_before))
    kinds = np.bincount(record * _KINDS + kind, minlength=count * _KINDS).reshape(count, _KINDS)
    letters = np.diff(letters_before)
    kept = (letters > 0) & (letters / np.maximum(letters + kinds[:, Kind.FOREIGN], 1) >= min_share)

    # An other's place, less the others before it, is the number of letters before it.
    owner = scan.other_places - np.arange(1, len(kind) + 1)
    leading = owner < letters_before.take(record)
    masks = _with_gaps(scan.letters, np.where(leading, 0, scan.others - kind), owner)
    if not kept.all():
        masks = masks[np.repeat(kept, letters)]
    ends = np.cumsum(letters * kept)
    planes, conflicting, conflicts = _planes(masks, effects)
    planes["boundary"][ends[kept] - 1] = SENTENCE

    early = np.flatnonzero(leading)
    orphans = early[(kind[early] == Kind.MARK.value) | (kind[early] == Kind.OTHER_MARK.value)]
    lost = np.flatnonzero((kind == Kind.ARCHAIC.value) | ((kind == Kind.OTHER_MARK.value) & ~leading))
    return Encoded(
        planes,
        kept,
        letters,
        kinds,
        np.bincount(np.repeat(np.searchsorted(ends, conflicting, "right"), conflicts), minlength=count),
        np.bincount(record[orphans], minlength=count),
        _as_texts(scan.points[scan.other_places[lost]], record[lost], count),
    )


def _with_gaps(letters: Masks, others: Masks, owner: Ints) -> Masks:
    """OR each gap into the letter before it. One assignment serves the first of every gap; the rest are few."""
    if len(letters) and len(others):
        later = np.flatnonzero(owner[1:] == owner[:-1]) + 1
        first = np.ones(len(owner), bool)
        first[later] = False
        places = np.flatnonzero(first)
        letters[owner.take(places)] |= others.take(places)
        np.bitwise_or.at(letters, owner[later], others[later])
    return letters


def _planes(masks: Masks, effects: Effects) -> tuple[dict[str, Plane], Ints, Ints]:
    """The planes, the letters whose marks conflict, and how often each does."""
    flags = (masks >> BOUNDARY_AT).astype(np.uint8)
    marks = effects.dia.take((masks >> MARKS_AT) & (len(effects.dia) - 1), mode="wrap")
    planes = {
        "chars": masks.astype(np.uint8),
        "boundary": np.minimum(flags & 3, SENTENCE),
        "dia": marks.astype(np.uint8),
        "cap": flags >> (CAP_AT - BOUNDARY_AT),
        "punct": np.bitwise_count(flags & (0b11111 << (PUNCT_AT - BOUNDARY_AT))),
    }
    conflicting = np.flatnonzero(marks > 255)
    return planes, conflicting, (marks[conflicting] >> 8).astype(np.int64)


def _as_texts(points: NDArray[np.uint32], records: Ints, count: int) -> list[str]:
    if not len(points):
        return [""] * count
    text = points.tobytes().decode("utf-32-le")
    return [text[a:b] for a, b in pairwise(np.searchsorted(records, np.arange(count + 1)).tolist())]
