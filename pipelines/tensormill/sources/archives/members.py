"""Gather the members of a shard into samples, wherever in the shard they lie."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tensormill.text import printable

_TWICE = "is there twice, as after tar --append or --update. Unpack the shard and pack it again."


class Member(NamedTuple):
    """A file in a shard. `problem` continues a sentence that starts with its name. A hard link has only `same_as`."""

    name: str
    start: int = 0
    size: int = 0
    content: int = 0
    problem: str = ""
    same_as: str = ""


class Cut(NamedTuple):
    """A place where members may be lost. `problem` continues a sentence that starts with "the shard"."""

    problem: str
    spoils_all: bool = False


@dataclass
class Samples:
    """For each sample's name, the start, size and content hash of its members by their suffix.

    Samples are `scattered` if the members of one are not side by side, as when a folder is packed unsorted.
    """

    members: dict[str, dict[str, tuple[int, int, int]]] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    without_suffix: list[str] = field(default_factory=list)
    shard_problem: str = ""
    scattered: bool = False


def gather(members: Iterable[Member | Cut]) -> Samples:
    """A sample beside a cut may have lost a member. It fails if it lacks a suffix of others, or there are none."""
    found, last = Samples(), None
    beside_cut: dict[str, str] = {}
    cuts: list[Cut] = []
    for member in members:
        if isinstance(member, Cut):
            cuts.append(member)
            beside_cut |= {last: member.problem} if last else {}
            last = None
        elif name := _add(found, member, last):
            beside_cut |= {name: cuts[-1].problem} if cuts and last is None else {}
            last = name
    if cuts:
        _blame(found, cuts, dict.fromkeys(found.members, cuts[0].problem) if found.scattered else beside_cut)
    return found


def _add(found: Samples, member: Member, last: str | None) -> str | None:
    """Returns the sample's name. Hidden files, such as the ._ files that macOS adds, belong to no sample."""
    name, suffix = _split(member.name)
    if not name.rpartition("/")[2]:
        return None
    if suffix is None:
        found.without_suffix.append(name)
        return None
    found.scattered |= (name in found.members and name != last) or bool(member.same_as)
    own = found.members.setdefault(name, {})
    where: tuple[int, int, int] | None = (member.start, member.size, member.content)
    if member.same_as:
        other, other_suffix = _split(member.same_as)
        where = None if other in found.problems else found.members.get(other, {}).get(other_suffix or "")
    problem = _TWICE if suffix in own else member.problem if where else "is a link to no readable member"
    if problem:
        found.problems.setdefault(name, f"the member {printable(member.name)} {problem}")
    own[suffix] = where or (0, 0, 0)
    return name


def _blame(found: Samples, cuts: list[Cut], suspects: dict[str, str]) -> None:
    """Each cut is reported once: with the samples that it spoilt, or else for the shard itself."""
    suffixes = {suffix for own in found.members.values() for suffix in own}
    reported = set()
    for cut in (cut for cut in cuts if cut.spoils_all):
        found.members, found.problems, suspects = {}, {}, {}
        cuts = [cut]
    for name, problem in suspects.items():
        if name in found.problems or len(found.members[name]) < len(suffixes) or len(found.members) == 1:
            found.problems[name] = f"the shard {problem}, so members of this sample and later samples may be lost"
            reported.add(problem)
    found.shard_problem = " and ".join(cut.problem for cut in cuts[:3] if cut.problem not in reported)


def _split(path: str) -> tuple[str, str | None]:
    """The sample's name and the suffix, which is in lower case as in WebDataset."""
    folder, slash, base = printable(path).removeprefix("./").rpartition("/")
    stem, dot, suffix = base.partition(".")
    return folder + slash + stem, suffix.lower() if dot else None
