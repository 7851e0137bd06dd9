"""Hold a dataset's lock and a session for the length of a command that changes it."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tensormill.core.contract.events import Listener, Stopped
from tensormill.core.contract.options import RunOptions
from tensormill.core.driver.session import Executors, Session
from tensormill.core.planning.listing import BLOCKS
from tensormill.errors import Outage, Unfinished
from tensormill.store.contract import Store
from tensormill.store.lock import LOCK, Lock


@contextlib.contextmanager
def locked_session(
    store: Store,
    options: RunOptions,
    listeners: Sequence[Listener] = (),
    client: Any = None,
    executors: Executors | None = None,
) -> Iterator[tuple[Store, Session]]:
    """Gives a store that changes nothing once the lock is lost. The listeners hear why a command stopped."""
    folder, lock = Path(str(store)), Lock(store)
    new_folders = [] if store.is_remote else [path for path in (folder, *folder.parents) if not path.exists()]
    session = Session(lock.store.at("scratch"), options, listeners, client, executors)
    try:
        try:
            with lock:
                try:
                    with session:
                        yield lock.store, session
                except BaseException:
                    lock.confirm()  # An error that follows the loss of the lock is only its symptom.
                    if set(store.names()) <= {LOCK, BLOCKS}:
                        store.delete(BLOCKS)
                    raise
        except (OSError, Outage) as error:
            raise Unfinished(f"{store.at('..')}: {error}\nMend that and run the same command to resume.") from error
    except (Exception, KeyboardInterrupt) as error:
        with contextlib.suppress(OSError):  # A command that stops before it has built anything leaves no folder.
            for path in new_folders:
                path.rmdir()
        session.emit(Stopped(str(error) or "interrupted"))
        raise
