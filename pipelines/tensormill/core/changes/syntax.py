"""Read Python source and byte code in a form that leaves out comments, docstrings and layout."""

import ast
import dis
import functools
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_JUMPS = frozenset(dis.hasjrel)
# Whether the compiler emits these depends on line breaks, and on what else was compiled with the function.
_FILLERS = ("NOP", "EXTENDED_ARG", "PUSH_NULL", "RESUME")


@functools.lru_cache(maxsize=256)
def parsed(text: bytes | str, path: str) -> ast.Module:
    """The syntax tree without docstrings. Callers share it, so they must not change it."""
    tree = ast.parse(text, path)
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, ast.ClassDef, *_FUNCTIONS)):
            node.body = [one for one in node.body if not _does_nothing(one)]
    return tree


def _does_nothing(node: ast.stmt) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def canonical(node: object) -> str:
    """A tree as text. Empty fields are left out, so that those which newer Pythons add make no difference."""
    if isinstance(node, list):
        return f"[{','.join(map(canonical, node))}]"
    if isinstance(node, ast.Constant):
        return ascii(node.value) if type(node.value) is not int else hex(node.value)
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = (f"{name}={canonical(one)}" for name, one in ast.iter_fields(node) if one is not None and one != [])
    return f"{type(node).__name__}({','.join(fields)})"


def definitions(body: list[ast.stmt], prefix: str = "") -> Iterator[tuple[str, ast.AST]]:
    """The statements of a module, each with a label such as "function load". Other statements have an empty one."""
    for node in body:
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                yield f"function {prefix}{name}", node
            case ast.ClassDef(name=name):
                yield f"class {prefix}{name}", ast.Tuple([*node.bases, *node.decorator_list])
                yield from definitions(node.body, f"{prefix}{name}.")
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                yield f"variable {prefix}{name}", value
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                yield f"variable {prefix}{name}", value
            case _:
                yield "", node


def imported_names(tree: ast.AST, package: str) -> set[str]:
    """Every module that this source may import, with the packages above it."""
    names: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names.update(_absolute(package, node.level, node.module, alias.name) for alias in node.names)
    return _with_parents(names)


def late_imports(code: CodeType, package: str) -> set[str]:
    """Every module that a function may import when it runs, with the packages above it."""
    names: set[str] = set()
    for steps in _steps(code):
        for place, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                level, members = steps[place - 2].argval, steps[place - 1].argval
                names.update(_absolute(package, level, step.argval, member) for member in members or [""])
    return _with_parents(names)


def _absolute(package: str, level: int, module: str | None, member: str) -> str:
    above = [*package.split("."), ""][:-level] if level else []
    return ".".join(filter(None, [*above, module, member]))


def _with_parents(names: set[str]) -> set[str]:
    return {name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1)}


def names_read(code: CodeType) -> dict[str, set[tuple[str, ...]]]:
    """The global and enclosing names that a function reads, each with the attributes that follow it, as in `a.b.c`."""
    found: dict[str, set[tuple[str, ...]]] = {}
    for steps in _steps(code):
        for place, step in enumerate(steps):
            enclosing = step.opname == "LOAD_DEREF" and step.argval in code.co_freevars
            if enclosing or step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                stop = place + 1
                while steps[stop].opname in ("LOAD_ATTR", "LOAD_METHOD"):
                    stop += 1
                found.setdefault(step.argval, set()).add(tuple(one.argval for one in steps[place + 1 : stop]))
    return found


def words_in(code: CodeType) -> set[str]:
    """The names of all the globals and attributes that a function uses."""
    return {name for one in _nested(code) for name in (*one.co_names, *one.co_freevars)}


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _steps(code: CodeType) -> Iterator[list[dis.Instruction]]:
    return ([step for step in dis.get_instructions(one) if step.opname not in _FILLERS] for one in _nested(code))


def bytecode(code: CodeType) -> str:
    """What a function does, for when there is no source. Unlike the source, this depends on Python's version."""
    steps = next(_steps(code))
    described: list[object] = [code.co_varnames, code.co_argcount, code.co_kwonlyargcount]
    for place, step in enumerate(steps):
        argument = step.argval
        if step.opcode in _JUMPS:
            argument = sum(one.offset < argument for one in steps)
        elif isinstance(argument, CodeType):
            argument = bytecode(argument)
        elif isinstance(argument, frozenset):
            argument = sorted(map(ascii, argument))
        elif place + 1 < len(steps) and steps[place + 1].argval in ("__doc__", "__firstlineno__"):
            argument = None
        described.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument))
    return ascii(described)


def source_of(code: CodeType) -> str | None:
    """A function's canonical source, or None if its file is gone or no longer holds the code that was loaded."""
    linecache.checkcache(code.co_filename)
    try:
        candidates = _functions_in("".join(linecache.getlines(code.co_filename)), code.co_filename)
    except (SyntaxError, ValueError):
        return None
    wanted = bytecode(code)
    named = sorted(candidates.get(code.co_qualname, ()), key=lambda c: abs(c[0].co_firstlineno - code.co_firstlineno))
    return next((canonical(node) for compiled, node in named if bytecode(compiled) == wanted), None)


@functools.lru_cache(maxsize=64)
def _functions_in(text: str, path: str) -> dict[str, list[tuple[CodeType, ast.AST]]]:
    """The compiled code and the tree of each function in a file, by qualified name."""
    with warnings.catch_warnings(action="ignore"):  # Python gave them when it loaded the file
        module = compile(text, path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        tree = parsed(text, path)
    starts: dict[tuple[str, int], list[ast.AST]] = {}
    for node in ast.walk(tree):
        if isinstance(node, _FUNCTIONS):
            starts.setdefault((node.name, [*node.decorator_list, node][0].lineno), []).append(node)
        elif isinstance(node, ast.Lambda):
            starts.setdefault(("<lambda>", node.lineno), []).append(node)
    found: dict[str, list[tuple[CodeType, ast.AST]]] = {}
    for code in _nested(module):
        nodes = starts.get((code.co_name, code.co_firstlineno), [])
        if len(nodes) > 1:  # several lambdas on one line: take the innermost that holds all of this one's code
            spans = [(a, c) for a, _, c, d in code.co_positions() if a and c is not None and (c, d) != (0, 0)]
            nodes = [node for node in nodes if spans and all(_holds(node, span) for span in spans)][-1:]
        found.setdefault(code.co_qualname, []).extend((code, node) for node in nodes)
    return found


def _holds(node: ast.AST, position: tuple[int, int]) -> bool:
    assert isinstance(node, ast.Lambda)
    body = node.body
    return (body.lineno, body.col_offset) <= position <= (body.end_lineno or 0, body.end_col_offset or 0)
