"""Exports that installed packages add by entry point. One is imported only when it is named or in use."""

from dataclasses import replace
from typing import Any

from tensormill.errors import Refused
from tensormill.export.contract import Export, ItemExport

ENTRY_POINT_GROUP = "tensormill.exports"


def installed_names() -> list[str]:
    return sorted(_entry_points().names)


def installed_export(name: str) -> Export | ItemExport | None:
    """The export of that name, if there is one. It is redone when its package's version changes."""
    if name not in (entry_points := _entry_points()).names:
        return None
    entry = entry_points[name]
    where = f'The export "{name}" of the package {entry.dist.name} ({entry.value})'
    try:
        export = entry.load()
    except Exception as error:
        raise Refused(f"{where} cannot be loaded: {type(error).__name__}: {error}. Mend or uninstall it.") from error
    if not isinstance(export, Export | ItemExport):
        raise Refused(f"{where} is not a tensormill.Export or a tensormill.ItemExport. Mend or uninstall it.")
    return replace(export, made_with={**export.made_with, "(version)": entry.dist.version})


def _entry_points() -> Any:
    import importlib.metadata

    return importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
