"""Open the source that the settings name. Only its own readers are imported, on the driver and on the workers."""

from tensormill import Refused
from tensormill.positions.paths import readable_file
from tensormill.positions.settings import PositionsSettings
from tensormill.positions.sources.contract import Source


def open_positions(settings: PositionsSettings) -> Source:
    if settings.db and not settings.input:
        from tensormill.positions.sources.database import Database

        return Database(readable_file(settings.db, "--db"), settings.table)
    if settings.input and not settings.db:
        from tensormill.positions.sources.files import open_file

        return open_file(readable_file(settings.input, "--input"), settings.dialect)
    raise Refused("Give the positions with one of --db (SQLite) and --input (FENs, EPD, CSV, Parquet or PGN).")
