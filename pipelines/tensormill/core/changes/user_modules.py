"""Find the user's own modules, which are all those outside installed packages, without importing them."""

import ast
import contextlib
import functools
import os
import sys
import sysconfig
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec

import xxhash

from tensormill.core.changes.syntax import canonical, definitions, imported_names, parsed

_OURS = ("tensormill", "tensormill_cluster")
_STANDARD_LIBRARY = os.path.join(sysconfig.get_path("stdlib"), "")
SHORT = 60
"""The longest value that a message shows."""


@dataclass(frozen=True)
class Source:
    """A module's file as it was when it was read."""

    path: str
    text: bytes

    @property
    def is_package(self) -> bool:
        return os.path.basename(self.path) == "__init__.py"

    @functools.cached_property
    def digest(self) -> str:
        """Comments, docstrings and layout do not count."""
        return text_hash(canonical(self.tree()))

    def tree(self) -> ast.Module:
        try:
            return parsed(self.text, self.path)
        except (SyntaxError, ValueError):  # the import fails with this error, if the code ever gets there
            return ast.Module([ast.Expr(ast.Constant(self.text))], [])

    def outline(self) -> dict[str, str]:
        """A hash for each function, class and variable of the module, or a variable's value if that is short."""
        grouped: dict[str, list[ast.AST]] = {}
        for label, node in definitions(self.tree().body):
            grouped.setdefault(label, []).append(node)
        found = {}
        for label, nodes in grouped.items():
            shown = ast.unparse(nodes[0]) if label.startswith("variable") and len(nodes) == 1 else ""
            found[label] = shown if 0 < len(shown) <= SHORT else "#" + text_hash(canonical(nodes))
        return found


def text_hash(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(text.encode(errors="backslashreplace"))


def read_source(path: str) -> Source:
    with open(path, "rb") as file:
        return Source(path, file.read())


def is_installed(path: str) -> bool:
    """Whether a file belongs to an installed package or to the standard library."""
    return "/site-packages/" in path or "/dist-packages/" in path or path.startswith(_STANDARD_LIBRARY)


def is_users(module_name: str | None) -> bool:
    """Whether a module is the user's own work in progress, and not something installed."""
    top = (module_name or "").partition(".")[0]
    if top == "__main__":
        return True
    if not top or top in _OURS:
        return False
    path = file_of(sys.modules.get(module_name or "")) or file_of(sys.modules.get(top))
    if top in sys.stdlib_module_names and not (path and os.path.isfile(path)):
        return False
    return not is_installed(path)


def file_of(module: object) -> str:
    """Read from the module's namespace, since some libraries' modules import more when asked for an attribute."""
    try:  # This runs for every imported module, where `contextlib.suppress` would double its time.
        return str(object.__getattribute__(module, "__dict__").get("__file__") or "")
    except AttributeError:
        return ""


def sources_of(names: Iterable[str], folder: str | None = None) -> dict[str, Source]:
    """The user's modules among `names`, and all those that they import in turn. `folder` is searched first."""
    found: dict[str, Source] = {}
    places: dict[str, tuple[str | None, Sequence[str]]] = {}

    def locate(name: str) -> tuple[str | None, Sequence[str]]:
        if name not in places:
            parent, _, last = name.rpartition(".")
            places[name] = _look_in(locate(parent)[1], last) if parent else _locate_top(name, folder)
        return places[name]

    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name not in found and (path := locate(name)[0]):
            with contextlib.suppress(OSError):
                source = found[name] = read_source(path)
                parent = name.rpartition(".")[0]
                waiting += [*imported_names(source.tree(), name if source.is_package else parent), parent or name]
    return dict(sorted(found.items()))


def _locate_top(name: str, folder: str | None) -> tuple[str | None, Sequence[str]]:
    """A top-level module's source file, and the folders of its submodules. Both are empty for an installed one."""
    loaded = sys.modules.get(name)
    if name in (*_OURS, "__main__") or name in sys.builtin_module_names:
        return None, ()
    if loaded is not None and not is_users(name):
        return None, ()  # a file that is named like a library does not replace it
    beside = _look_in([folder] if folder else [], name)
    if beside[0]:
        return beside
    spec = _spec_on_path(name) or getattr(loaded, "__spec__", None)
    origin = (spec and spec.origin) or ""
    folders = [one for one in (spec and spec.submodule_search_locations) or () if not is_installed(f"{one}/")]
    if not origin:
        return None, [*beside[1], *folders]
    return (os.path.abspath(origin), folders) if origin.endswith(".py") and not is_installed(origin) else (None, ())


def _spec_on_path(name: str) -> ModuleSpec | None:
    """Ask Python's finders, which know PYTHONPATH and editable installs. Ours would answer with an earlier file."""
    for finder in sys.meta_path:
        if not type(finder).__module__.startswith(("tensormill.", "_distutils_hack")):
            with contextlib.suppress(ImportError, AttributeError, ValueError):
                if spec := finder.find_spec(name, None):
                    return spec
    return None


def _look_in(folders: Sequence[str], name: str) -> tuple[str | None, Sequence[str]]:
    bases = [os.path.abspath(os.path.join(folder, name)) for folder in folders]
    for base in bases:
        if os.path.isfile(path := os.path.join(base, "__init__.py")):
            return path, [base]
        if os.path.isfile(base + ".py"):
            return base + ".py", ()
    return None, [base for base in bases if os.path.isdir(base)]


def outline_of(sources: Mapping[str, Source]) -> dict[str, str]:
    """Each definition in these modules, by a label such as "function load in pkg/my.py"."""
    found: dict[str, str] = {}
    for name, source in sources.items():
        file = "/".join(source.path.split(os.sep)[-1 - name.count(".") - source.is_package :])
        found |= {f"{label} in {file}" if label else f"file {file}": one for label, one in source.outline().items()}
    return found
