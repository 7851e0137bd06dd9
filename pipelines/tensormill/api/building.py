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
from tensormill.core.contract.options import ADDED_LATER, ExportOptions, Options, RunOptions
from tensormill.core.contract.pipeline import Pipeline
from tensormill.core.contract.settings import describe, make_settings
from tensormill.core.driver.debug import debug
from tensormill.core.driver.exports import named_exports, remember_settings, remembered_settings, write_exports
from tensormill.core.driver.locked import locked_session
from tensormill.core.driver.sharding import with_sharding
from tensormill.dataset.manifest import Manifest, dataset_store, require_manifest
from tensormill.dataset.status import Summary, summary_of
from tensormill.dataset.stored import StoredDataset
from tensormill.errors import Refused, nearest
from tensormill.export.ownership import refuse_foreign_files
from tensormill.store.bucket_path import path_of
from tensormill.store.contract import Store
from tensormill.text import harmless


def build(
    pipeline: str | Pipeline | type[Pipeline],
    out_dir: str | os.PathLike[str],
    client: Any = None,
    **settings: Any,
) -> Summary:
    """Build a dataset, or bring it up to date, and write its exports.

    `settings` are the pipeline's and the engine's, named as their flags are. Work runs on `client`, any Dask
    `Client`, if one is given. Raises `Refused` before any work, and `Unfinished` if the build stops early;
    failed items raise nothing, and are counted in the result. With `debug`, it only prints one item's rows.
    """
    instance, options = configure(pipeline, settings)
    if options.debug:
        summary, lines = debug(instance, path_of(out_dir), options)
        print(harmless("\n".join(lines)))
        return summary
    with listening(options, path_of(out_dir), options.notify, options.notify_interval) as listeners:
        return engine.build(instance, path_of(out_dir), options, listeners, client)


def export(
    out_dir: str | os.PathLike[str],
    to: str | Sequence[str],
    client: Any = None,
    *,
    overwrite: bool = False,
    **settings: Any,
) -> Summary:
    """Write exports of a finished dataset, which need none of its inputs."""
    store = dataset_store(out_dir)
    manifest = require_manifest(store)
    described = describe((installed_pipeline(manifest.pipeline) or Pipeline).Settings)
    own, shared = _split(settings, [n for n, s in described.items() if s.kind == "export"], ExportOptions)
    options = make_settings(ExportOptions, shared)
    check_run_options(options)
    pipeline = pipeline_of(store, manifest, own)
    exports = with_sharding(named_exports(pipeline, [to] if isinstance(to, str) else to), store, options)
    if not overwrite:
        refuse_foreign_files(store, exports)
    with listening(options, path_of(out_dir)) as listeners, locked_session(store, options, listeners, client) as locked:
        store, session = locked
        stored = StoredDataset(store)
        write_exports(stored, exports, session, overwrite=overwrite)
        remember_settings(store, {name: getattr(pipeline.settings, name) for name in own})
    return summary_of(store, stored.manifest)


def pipeline_of(store: Store, manifest: Manifest, export_settings: Mapping[str, Any]) -> Pipeline:
    """The installed pipeline that built a dataset, with its settings; for any other, one with the standard exports."""
    cls = installed_pipeline(manifest.pipeline) or Pipeline
    settings = manifest.settings | remembered_settings(store) | dict(export_settings)
    return cls(**{name: value for name, value in settings.items() if name in describe(cls.Settings)})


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
    for name in set(names) & {
        *(describe(Options).keys() - ADDED_LATER),
        "out_dir",
        "client",
        "config",
        "json",
        "dry_run",
        "help",
    }:
        raise Refused(f'{cls.__name__} has a setting "{name}", and so has every build. Rename it.')
    return names


def _split(settings: Mapping[str, Any], own: Sequence[str], engines: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    known = [*own, *describe(engines)]
    for name in settings:
        if name not in known:
            raise Refused(f'"{name}" is not a setting here; {nearest(name, known)}')
    return {n: v for n, v in settings.items() if n in own}, {n: v for n, v in settings.items() if n not in own}


@contextlib.contextmanager
def listening(
    options: RunOptions, out_dir: Path, urls: Sequence[str] = (), interval_s: float = 0.0
) -> Iterator[list[Listener]]:
    with contextlib.ExitStack() as stack:
        listeners: list[Listener] = [stack.enter_context(Terminal(options.log_level, out_dir))]
        if urls:
            listeners.append(stack.enter_context(Notifier(urls, interval_s, out_dir)))
        yield listeners
