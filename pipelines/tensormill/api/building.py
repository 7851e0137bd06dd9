"""Build a dataset, or export one that is built."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tensormill.api.notify import Notifier
from tensormill.api.registry import find_pipeline, installed_pipeline
from tensormill.api.terminal import Terminal
from tensormill.core import build as engine
from tensormill.core.contract.cluster_config import check_run_options
from tensormill.core.contract.events import Listener
from tensormill.core.contract.options import Options, RunOptions
from tensormill.core.contract.pipeline import Pipeline
from tensormill.core.contract.settings import describe, make_settings
from tensormill.core.driver.exports import named_exports, write_exports
from tensormill.core.driver.session import Session
from tensormill.dataset.manifest import dataset_store, require_manifest
from tensormill.dataset.status import Summary, summary_of
from tensormill.dataset.stored import StoredDataset
from tensormill.errors import Refused, nearest
from tensormill.export.ownership import refuse_foreign_files
from tensormill.store.lock import Lock


def build(
    pipeline: str | Pipeline | type[Pipeline],
    out_dir: str | os.PathLike[str],
    client: Any = None,
    **settings: Any,
) -> Summary:
    """Build a dataset, or bring it up to date, and write its exports.

    `settings` are the pipeline's and the engine's, named as their flags are. Work runs on `client`, any Dask
    `Client`, if one is given. Raises `Refused` before any work, and `Unfinished` if the build stops early;
    failed items raise nothing, and are counted in the result.
    """
    instance, options = configure(pipeline, settings)
    with _listeners(options, Path(out_dir), options.notify, options.notify_interval) as listeners:
        return engine.build(instance, Path(out_dir), options, listeners, client)


def export(
    out_dir: str | os.PathLike[str],
    to: str | Sequence[str],
    client: Any = None,
    *,
    overwrite: bool = False,
    **settings: Any,
) -> Summary:
    """Write exports of a finished dataset, which need none of its inputs."""
    store = dataset_store(Path(out_dir))
    manifest = require_manifest(store)
    cls = installed_pipeline(manifest.pipeline) or Pipeline
    described = describe(cls.Settings)
    own, shared = _split(settings, [n for n, s in described.items() if s.kind == "export"], RunOptions)
    options = make_settings(RunOptions, shared)
    check_run_options(options)
    pipeline = cls(**{name: value for name, value in manifest.settings.items() if name in described} | own)
    exports = named_exports(pipeline, [to] if isinstance(to, str) else to)
    if not overwrite:
        refuse_foreign_files(store, exports)
    with _listeners(options, Path(out_dir)) as listeners:
        session = Session(Path(str(store), "scratch"), options, listeners, client)
        with engine.stop_reported(session), Lock(store), session:
            stored = StoredDataset(store)
            write_exports(stored, exports, session, overwrite=overwrite)
    return summary_of(store, stored.manifest)


def configure(pipeline: str | Pipeline | type[Pipeline], settings: Mapping[str, Any]) -> tuple[Pipeline, Options]:
    if isinstance(pipeline, Pipeline):
        return pipeline, make_settings(Options, _split(settings, [], Options)[1])
    cls = find_pipeline(pipeline) if isinstance(pipeline, str) else pipeline
    if not (isinstance(cls, type) and issubclass(cls, Pipeline)):
        raise Refused(f"{cls!r} is not a pipeline. Give a name, or a subclass of tensormill.Pipeline.")
    own, shared = _split(settings, own_settings(cls), Options)
    return cls(**own), make_settings(Options, shared)


def own_settings(cls: type[Pipeline]) -> list[str]:
    names = list(describe(cls.Settings))
    for name in set(names) & {*describe(Options), "out_dir", "client", "config", "json", "dry_run", "help"}:
        raise Refused(f'{cls.__name__} has a setting "{name}", and so has every build. Rename it.')
    return names


def _split(settings: Mapping[str, Any], own: Sequence[str], engines: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    known = [*own, *describe(engines)]
    for name in settings:
        if name not in known:
            raise Refused(f'"{name}" is not a setting here; {nearest(name, known)}')
    return {n: v for n, v in settings.items() if n in own}, {n: v for n, v in settings.items() if n not in own}


@contextlib.contextmanager
def _listeners(
    options: RunOptions, out_dir: Path, urls: Sequence[str] = (), interval_s: float = 0.0
) -> Iterator[list[Listener]]:
    with contextlib.ExitStack() as stack:
        listeners: list[Listener] = [stack.enter_context(Terminal(options.log_level, out_dir))]
        if urls:
            listeners.append(stack.enter_context(Notifier(urls, interval_s, out_dir)))
        yield listeners
