"""Read times by a pattern in the notation of strptime, such as "%d.%m.%Y %H:%M".

It does not depend on the locale, and it takes what loggers write and strptime refuses: month names in several
languages, 24:00, nine digits after the second, and a fraction on the pattern's last number, as in hour 13.5.
"""

import re
import unicodedata
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tensormill.tables.shapes import Integers, Shape, days_of, full_year, nanoseconds

_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "januar februar marz april mai juni juli august september oktober november dezember",
    "janvier fevrier mars avril mai juin juillet aout septembre octobre novembre decembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro marco abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart april mei juni juli augustus september oktober november december",
    "januari februari mars april maj juni juli augusti september oktober november desember",
    "janner feber mrz - - - - - - - - -",
    "- - mrt - - - - - - - - -",
    "января февраля марта апреля мая июня июля августа сентября октября ноября декабря",
)
_AFTERNOON = {"pm": 1, "am": 0, "午後": 1, "午前": 0, "下午": 1, "上午": 0, "오후": 1, "오전": 0}
# Only abbreviations with one usual meaning. CST, IST and BST each name several zones.
_ZONE_HOURS = {"": 0, "z": 0, "utc": 0, "ut": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "mez": 1, "cest": 2}
_ZONE_HOURS |= {"mesz": 2, "eet": 2, "eest": 3, "msk": 3, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12}
_ZONE_HOURS |= {"nzdt": 13, "edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}

_DIGITS = {"Y": 4, "G": 4, "y": 2, "m": 2, "d": 2, "j": 3, "V": 2, "u": 1, "H": 2, "I": 2, "M": 2, "S": 2}
_SECONDS_OF = {"d": 86_400, "j": 86_400, "H": 3600, "M": 60, "S": 1, "s": 1}
_OTHERS = {
    "b": r"(?P<b>[^\W\d]{3,10})\.?",
    "a": r"[^\W\d]{1,12}\.?",
    "f": r"(?P<f>0{1,18})",
    "s": r"(?P<s>0{1,10})",
    "p": r"(?P<p>[ap]\.?\s?m\.?|午[前後]|[上下]午|오[전후])",
    "z": r"(?:z|(?:utc|gmt)?(?P<sign>[-+])(?P<zone_h>00?)(?::?(?P<zone_m>00))?)",
    "Z": r"(?P<Z>[a-z]{1,4})",
    "*": r".*",
    "%": "%",
}
_SAME_AS = {
    "%F": "%Y-%m-%d",
    "%T": "%H:%M:%S",
    "%R": "%H:%M",
    "%D": "%m/%d/%y",
    "%B": "%b",
    "%h": "%b",
    "%A": "%a",
    "%e": "%d",
}


@lru_cache
def pattern_of(time_format: str) -> re.Pattern[str]:
    """The regular expression for the shapes of such times. Raises `ValueError` if the format is wrong."""
    expanded = re.sub("%-?(.)", lambda found: _SAME_AS.get(f"%{found[1]}", f"%{found[1]}"), time_format)
    tokens = re.findall(r"[.,]%f|%.?|\s+|.", expanded)
    letters = [token[-1] if "%" in token[:-1] else "" for token in tokens]
    for token, letter in zip(tokens, letters, strict=True):
        if token == "%" or (letter and letter not in _DIGITS and letter not in _OTHERS):
            known = " ".join(f"%{letter}" for letter in (*_DIGITS, *_OTHERS))
            raise ValueError(f'has "{token}", which is not known. Use {known}.')
        if letter and letter not in "%*a" and letters.count(letter) > 1:
            raise ValueError(f'has "%{letter}" twice. Minutes are %M, and months are %m.')
    if not (numbers := [place for place, letter in enumerate(letters) if letter in _DIGITS or letter == "s"]):
        raise ValueError('names no part of a time. Write it as in "%Y%m%d%H%M".')
    parts = []
    for place, (token, letter) in enumerate(zip(tokens, letters, strict=True)):
        if letter in _DIGITS:
            # A number that touches another must have all its digits, or nothing would show where it ends.
            touches = letter in "YG" or place - 1 in numbers or place + 1 in numbers
            count = _DIGITS[letter] if touches else "1,9" if letter == "H" else f"1,{_DIGITS[letter]}"
            parts.append(rf"(?P<{letter}>0{{{count}}})")
        elif token[1:] == "%f":
            parts.append(rf"(?:[.,]{_OTHERS['f']})?")
        else:
            parts.append(_OTHERS[letter] if letter else r"\s+" if token.isspace() else re.escape(token))
        if place == numbers[-1] and letter in _SECONDS_OF and "f" not in letters:
            parts.append(rf"(?:[.,](?P<part_{letter}>0{{1,18}}))?")
    return re.compile("".join(parts), re.IGNORECASE)


def formatted_stamps(shape: Shape) -> tuple[Integers, NDArray[np.bool_]]:
    """The times of the cells of a shape that `pattern_of` matched, in ns since 1970, and which of them exist."""
    days, good = _days(shape)
    hour, minute, second = shape.number("H") + shape.number("I"), shape.number("M"), shape.number("S")
    if half := re.sub(r"[.\s]", "", shape.word("p")):
        good &= hour <= 12
        hour = hour % 12 + 12 * _AFTERNOON[half]
    if any(map(shape.word, "djV")):  # without a date, the hours count on, as a stopwatch's do
        good &= hour <= 24
    good &= (minute < 60) & (second <= 60) & (shape.word("Z") in _ZONE_HOURS)
    zone_s = (shape.number("zone_h") * 3600 + shape.number("zone_m") * 60) * (-1 if shape.word("sign") == "-" else 1)
    if not shape.word("sign"):
        zone_s += _ZONE_HOURS.get(shape.word("Z"), 0) * 3600
    extra_ns = shape.billionths("f")
    for letter, seconds in _SECONDS_OF.items():
        if shape.word(f"part_{letter}"):
            extra_ns = shape.billionths(f"part_{letter}") * seconds
    ns, fits = nanoseconds(days * 86_400 + hour * 3600 + minute * 60 + second + shape.number("s") - zone_s, extra_ns)
    return ns, good & fits


def _days(shape: Shape) -> tuple[Integers, NDArray[np.bool_]]:
    """What the format leaves out is taken from 1 January 1970."""
    ones = np.ones(len(shape.rows), np.int64)
    year = full_year(shape.number("y"), 2) if shape.word("y") else shape.number("G" if shape.word("G") else "Y", 1970)
    if shape.word("V"):  # week 1 is the one that holds 4 January
        fourth, good = days_of(year, ones, 4 * ones)
        week, weekday = shape.number("V"), shape.number("u", 1)
        days = fourth - (fourth + 3) % 7 + 7 * (week - 1) + weekday - 1
        return days, good & (week >= 1) & (week <= 53) & (weekday >= 1) & (weekday <= 7)
    if shape.word("j") and not shape.word("d"):
        first, good = days_of(year, ones, ones)
        days = first + shape.number("j") - 1
        # The day after the last is how some loggers write the midnight that ends a year.
        return days, good & (days >= first) & (days <= days_of(year + 1, ones, ones)[0])
    month = ones * _month_number(shape.word("b")) if shape.word("b") else shape.number("m", 1)
    return days_of(year, month, shape.number("d", 1))


def _month_number(name: str) -> int:
    """The month whose name in some language starts so, or 0 if there is none or more than one."""
    plain = "".join(letter for letter in unicodedata.normalize("NFD", name) if not unicodedata.combining(letter))
    months = {month for names in _MONTH_NAMES for month, full in enumerate(names.split(), 1) if full.startswith(plain)}
    return months.pop() if len(months) == 1 else 0
