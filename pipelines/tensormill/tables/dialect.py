"""How a table is written, where the user says so."""

import codecs
from dataclasses import dataclass

from tensormill.errors import Refused

_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Dialect:
    """What is None is worked out for each file. `decimal` is point or comma; `date_order` is dmy, mdy or ymd."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    date_order: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "decimal", {".": "point", ",": "comma"}.get(self.decimal or "", self.decimal))
        if self.delimiter is not None:
            delimiter = _NAMED_DELIMITERS.get(self.delimiter.lower(), self.delimiter)
            if len(delimiter) != 1 or delimiter in '"\r\n':
                raise Refused(f'--delimiter "{self.delimiter}": give one character, or the word tab or space.')
            object.__setattr__(self, "delimiter", delimiter)
        try:
            b"text".decode(codecs.lookup(self.encoding or "utf-8").name, "ignore")
        except (LookupError, ValueError):
            raise Refused(f'--encoding "{self.encoding}" is unknown. Try utf-8, utf-16 or cp1252.') from None
