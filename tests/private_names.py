"""An import-linter contract for private names. The built-in contracts see neither attributes nor Dask's submodules."""

import ast
import importlib.util
from pathlib import Path

from importlinter import Contract, ContractCheck, fields, output


class PrivateNames(Contract):
    """Only `owner` may use the `guarded` packages beyond their `public` modules, or the `undocumented` attributes.

    In the owner's own package, every attribute with a leading underscore counts too, except on `self`.
    """

    owner = fields.StringField()
    guarded = fields.ListField(subfield=fields.StringField())
    public = fields.ListField(subfield=fields.StringField())
    undocumented = fields.ListField(subfield=fields.StringField())

    def check(self, graph, verbose):
        found = []
        for package in self.session_options["root_packages"]:
            folder = Path(importlib.util.find_spec(package).origin).parent
            for path in sorted(folder.rglob("*.py")):
                if ".".join(path.relative_to(folder.parent).with_suffix("").parts) != self.owner:
                    for node in ast.walk(ast.parse(path.read_bytes())):
                        names = self._private(node, strict=self.owner.startswith(f"{package}."))
                        found += [f"{path}:{node.lineno}: {name}" for name in names]
        return ContractCheck(kept=not found, metadata={"found": found})

    def render_broken_contract(self, check):
        for place in check.metadata["found"]:
            output.print_error(f"{place} may be used only in {self.owner}")

    def _private(self, node, strict):
        if isinstance(node, ast.Import):
            return [
                alias.name for alias in node.names if self._is_guarded(alias.name) and alias.name not in self.public
            ]
        if isinstance(node, ast.ImportFrom) and self._is_guarded(node.module or ""):
            return [
                f"{node.module}.{alias.name}"
                for alias in node.names
                if node.module not in self.public or alias.name.startswith("_") or alias.name in self.undocumented
            ]
        if isinstance(node, ast.Attribute):
            underscored = node.attr.startswith("_") and not node.attr.endswith("__")
            if node.attr in self.undocumented or (strict and underscored and ast.unparse(node.value) != "self"):
                return [node.attr]
        return []

    def _is_guarded(self, module):
        return module.partition(".")[0] in self.guarded
