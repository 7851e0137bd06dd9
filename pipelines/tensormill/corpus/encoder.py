"""Text into planes, many records to each numpy call."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.corpus.alphabet import Alphabet, AlphabetLike, load_alphabet
from tensormill.corpus.effects import CAP_AT, CHAR_AT, DIA_AT, SIGN, SPACE, Effects, Kind, effects_of
from tensormill.corpus.planes import PLANES, SENTENCE, WORD, Ints, Plane
from tensormill.toolkit import offsets_of

MIN_SHARE = 0.95
_CHARACTERS_A_CALL = 1 << 16  # so that each temporary stays in the cache
_FEW_COMPOUNDS = 24
_KINDS = len(Kind)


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
    """Texts end to end, as their letters' codes and their signs' effects, with the place of each.

    A space is only a bit on the character before it. That leaves few signs, so all other work on gaps is sparse.
    """

    starts: Ints  # [records + 1]
    letters: NDArray[np.uint32]
    letter_places: Ints
    signs: NDArray[Any]
    sign_places: Ints
    sign_points: NDArray[np.uint32]


def _scan(texts: Sequence[str], effects: Effects) -> _Scan:
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
    codes = effects.codes.take(points, mode="wrap")
    sign_places = np.flatnonzero(codes == SIGN)
    sign_points = points.take(sign_places)
    signs = effects.signs.take(sign_points)
    if len(unseen := sign_points[signs["kind"] == Kind.UNSEEN.value]):
        for point in set(unseen.tolist()):
            effects.learn(point)
        return _scan(texts, effects)
    if len(compounds := sign_points[signs["kind"] == Kind.COMPOUND.value]):
        return _scan(_spelled_out(texts, set(compounds.tolist()), effects.alphabet), effects)
    letter_places = np.flatnonzero(codes > SPACE)
    codes[:-1] |= codes[1:] == SPACE
    np.maximum(signs["boundary"], codes.take(sign_places).astype(np.uint8), out=signs["boundary"])
    starts = offsets_of(list(map(len, texts)))
    return _Scan(starts, codes.take(letter_places, mode="wrap"), letter_places, signs, sign_places, sign_points)


def _spelled_out(texts: Sequence[str], points: set[int], alphabet: Alphabet) -> Sequence[str]:
    spellings = {point: alphabet.spelled_out(chr(point)) for point in points}
    if len(spellings) > _FEW_COMPOUNDS:
        return [text.translate(spellings) for text in texts]
    for point, spelling in spellings.items():
        texts = [text.replace(chr(point), spelling) for text in texts]
    return texts


def _encode_group(scan: _Scan, effects: Effects, min_share: float) -> Encoded:
    count, kind = len(scan.starts) - 1, scan.signs["kind"].copy()
    edges, signs = scan.letter_places.searchsorted(scan.starts), np.diff(scan.sign_places.searchsorted(scan.starts))
    letters, record = np.diff(edges), np.arange(count).repeat(signs)
    kinds = np.bincount(record * _KINDS + kind, minlength=count * _KINDS).reshape(count, _KINDS)
    kinds[:, Kind.SPACE] += np.diff(scan.starts) - letters - signs
    kept = (letters > 0) & (letters / np.maximum(letters + kinds[:, Kind.FOREIGN], 1) >= min_share)

    owner = scan.letter_places.searchsorted(scan.sign_places) - 1
    in_gap = owner >= edges.take(record)  # else it comes before its record's first letter
    planes = _planes_of(scan.letters)
    conflicting = _apply(scan.signs.compress(in_gap), owner[in_gap], planes, effects)
    planes["boundary"][edges[1:][kept] - 1] = SENTENCE
    if not kept.all():
        wanted = kept.repeat(letters)
        planes = {name: plane[wanted] for name, plane in planes.items()}

    other_mark = kind == Kind.OTHER_MARK.value
    orphans = np.bincount(record[(other_mark | (kind == Kind.MARK.value)) & ~in_gap], minlength=count)
    lost = (kind == Kind.ARCHAIC.value) | (other_mark & in_gap)
    conflicts = np.diff(conflicting.searchsorted(edges))
    return Encoded(
        planes, kept, letters, kinds, conflicts, orphans, _as_texts(scan.sign_points[lost], record[lost], count)
    )


def _planes_of(letters: NDArray[np.uint32]) -> dict[str, Plane]:
    chars, dia, cap = ((letters >> shift).astype(np.uint8) for shift in (CHAR_AT, DIA_AT, CAP_AT))
    boundary = letters.astype(np.uint8) & np.uint8(WORD)
    return {"chars": chars, "boundary": boundary, "dia": dia, "cap": cap, "punct": np.zeros_like(chars)}


def _apply(signs: NDArray[Any], owner: Ints, planes: dict[str, Plane], effects: Effects) -> Ints:
    """Let each sign act on the letter before it. Returns the letter of each conflict between marks, ascending."""
    for name in ("boundary", "punct"):
        np.maximum.at(planes[name], owner, signs[name].copy())
    if not len(marked := np.flatnonzero(signs["marks"])):
        return marked
    firsts = np.flatnonzero(np.diff(owner[marked], prepend=-1))
    letters = owner[marked[firsts]]
    marks = np.bitwise_or.reduceat(signs["marks"][marked], firsts) | effects.marks.take(planes["dia"][letters])
    planes["dia"][letters] = effects.dia.take(marks)
    return letters.repeat(effects.conflicts.take(marks))


def _as_texts(points: NDArray[np.uint32], records: Ints, count: int) -> list[str]:
    if not len(points):
        return [""] * count
    text = points.tobytes().decode("utf-32-le")
    return [text[a:b] for a, b in pairwise(np.searchsorted(records, np.arange(count + 1)).tolist())]
