"""Pick the reader for a recording, and turn whatever its library raises into a cause."""

import importlib
from collections.abc import Iterator
from pathlib import Path

from tensormill.episodes.readers.contract import CORRUPT, Damaged, Piece, Reader, Request
from tensormill.episodes.rejected import UNREADABLE, Rejected
from tensormill.episodes.store.forms import RECORDINGS
from tensormill.toolkit import is_outage


def read_pieces(path: Path, request: Request) -> Iterator[Piece]:
    """Raises `Damaged` after the pieces that could be read, or `Rejected` if the file cannot be opened at all."""
    module = "ros_folder" if path.is_dir() else RECORDINGS[path.suffix.lower()]
    reader: Reader = importlib.import_module(f"{__package__}.{module}").read
    try:
        yield from reader(path, request)
    except (Damaged, Rejected, MemoryError):
        raise
    except (FileNotFoundError, PermissionError) as error:
        name = Path(error.filename or path).name
        raise Rejected(UNREADABLE, f"{name}: {error.strerror}.", isinstance(error, PermissionError)) from None
    except Exception as error:  # Parsers raise every kind of error on damaged input.
        if is_outage(error):
            raise
        cause = str(error).replace(f"{path.parent}/", "") or type(error).__name__
        raise Damaged(CORRUPT, f"{path.name} cannot be read to its end ({cause:.200})") from error
