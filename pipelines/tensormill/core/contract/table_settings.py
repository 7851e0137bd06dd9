"""The settings of every pipeline that reads tables."""

from dataclasses import dataclass
from typing import Literal

from tensormill.core.contract.settings import setting
from tensormill.tables.dialect import Dialect


@dataclass(frozen=True)
class TableSettings:
    """Each is worked out from the file unless it is given. A message asks for one where a file is ambiguous."""

    delimiter: str | None = setting(None, metavar="CHAR", help="between a table's cells (default: found out)")
    decimal: Literal["point", "comma"] | None = setting(None, help="the decimal mark (default: found out)")
    encoding: str | None = setting(None, metavar="NAME", help="of text files, such as cp1250 (default: found out)")
    date_order: Literal["dmy", "mdy", "ymd"] | None = setting(None, help="for dates such as 03/04/2026")

    @property
    def dialect(self) -> Dialect:
        """These settings in the form that `open_table` takes."""
        return Dialect(self.delimiter, self.decimal, self.encoding, self.date_order)
