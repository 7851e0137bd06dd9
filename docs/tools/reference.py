"""Write docs/api.md from the signatures and docstrings of the names in tests/released/surface.txt."""

import dataclasses
import importlib
import inspect
import re
from functools import cached_property
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OPENING = """\
# Python API

<!-- `make docs` writes this page from the docstrings. -->

These are the public names. Programs that use only these keep working with later releases.
"""
RETURNED = {
    "Dataset": "tensormill.training.dataset",
    "Windows": "tensormill.episodes.dataset",
    "Summary": "tensormill.dataset.status",
    "Counts": "tensormill.dataset.manifest",
}
PIPELINES = ("episodes", "media", "corpus", "simulate", "positions")
GUIDES = {
    "tensormill": "Guides: [the tutorial](tutorial.md), [map](map.md) and [your own pipeline](own-pipeline.md).",
    "": "`open_dataset` gives a `Dataset`, and `build` and `map` give a `Summary`. Guide: [training](training.md).",
    "tensormill.sources": "Guide: [map](map.md#sources).",
    **{f"tensormill.{name}": f"Guide: [{name}]({name}.md)." for name in PIPELINES},
    "tensormill.inference": "Guide: [infer](infer.md).",
    "tensormill.toolkit": "Guide: [the toolkit](toolkit.md).",
    "tensormill.tables": "Guide: [the toolkit](toolkit.md).",
}
WIDTH = 84


def page():
    public = {line for line in (ROOT / "tests/released/surface.txt").read_text().splitlines() if " " not in line}
    public = {name for name in public if "(" not in name}
    yield OPENING
    for module, guide in GUIDES.items():
        yield f"## {module or 'What functions return'}\n\n{guide}\n"
        names = sorted((name for name in public if name.rpartition(".")[0] == module), key=str.swapcase)
        for name in names if module else RETURNED:
            short = name.rpartition(".")[2]
            if name not in GUIDES and name != "tensormill.toolkit.Dataset":
                yield from entry(name, getattr(importlib.import_module(module or RETURNED[name]), short), public)


def entry(name, value, public):
    short = name.rpartition(".")[2]
    yield f"### `{short}`\n"
    if not callable(value):
        yield docstring(value) if inspect.ismodule(value) else f"The constant `{value!r}`.\n"
        return
    is_made_by_users = name not in RETURNED or dataclasses.is_dataclass(value)
    yield (signature(short, value) if is_made_by_users else "") + docstring(value)
    for member, found in vars(value).items() if inspect.isclass(value) else ():
        if f"{name}.{member}" not in public:
            continue
        if isinstance(found, property | cached_property):
            yield f"```py\n{short}.{member}\n```\n\n{docstring(found)}"
        elif inspect.isroutine(found):
            yield signature(f"{short}.{member}", getattr(value, member)) + docstring(getattr(value, member))


def signature(name, value):
    try:
        found = inspect.signature(value)
    except ValueError:  # An exception that takes what Python's own take.
        return ""
    parameters = [one for one in found.parameters.values() if one.name != "self"]
    words = [plain(str(one)) for one in parameters]
    kinds = [one.kind for one in parameters]
    if inspect.Parameter.KEYWORD_ONLY in kinds and inspect.Parameter.VAR_POSITIONAL not in kinds:
        words.insert(kinds.index(inspect.Parameter.KEYWORD_ONLY), "*")
    returns = inspect.isroutine(value) and found.return_annotation is not found.empty
    result = f" -> {plain(inspect.formatannotation(found.return_annotation))}" if returns else ""
    text = f"{name}({', '.join(words)}){result}"
    if len(text) > WIDTH:
        text = f"{name}(\n" + "".join(f"    {word},\n" for word in words) + f"){result}"
    return f"```py\n{text}\n```\n\n"


def plain(text):
    """Without the modules of types, the quotes of forward references, and numpy's long form of an array's type."""
    annotation, equals, default = text.partition(" = ")
    annotation = re.sub(r"\b(?:[a-z_]\w*\.)+(?=\w)|~", "", annotation)
    annotation = re.sub(r"ForwardRef\('(.*?)'\)", r"\1", annotation)
    annotation = re.sub(r"ndarray\[(?:tuple\[\w+, \.\.\.\]|Any), dtype\[(\w+)\]\]", r"NDArray[\1]", annotation)
    annotation = annotation if "Literal" in annotation else annotation.replace("'", "")
    return annotation + equals + re.sub(r"<.*>", "...", default.replace("mappingproxy({})", "{}"))


def docstring(value):
    """A dataclass that has none gets its signature as one, which says nothing more."""
    text = inspect.cleandoc(value.__doc__ or "")
    if text.startswith(f"{getattr(value, '__name__', None)}("):
        return ""
    # Outside code, the characters that Markdown would act on become entities.
    return re.sub(r"(`[^`]*`)|[<*]|__|\](?=[(\[])", lambda found: found[1] or entities(found[0]), text) + "\n"


def entities(text):
    return "".join(f"&#{ord(one)};" for one in text)


if __name__ == "__main__":
    (ROOT / "docs/api.md").write_text(re.sub(r"\n{3,}", "\n\n", "\n".join(page())).rstrip() + "\n")
