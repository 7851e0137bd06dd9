"""A spec as text that is easy to edit: one line for each stream and each channel."""

import json
from collections.abc import Mapping
from typing import Any


def spec_text(spec: Mapping[str, Any], suffix: str) -> str:
    """TOML or YAML if the file's suffix says so, and otherwise JSON."""
    if suffix.lower() in (".yaml", ".yml"):
        import yaml

        return yaml.safe_dump(dict(spec), sort_keys=False, allow_unicode=True, default_flow_style=None, width=200)
    return _toml(spec) if suffix.lower() == ".toml" else _json(spec)


def _json(spec: Mapping[str, Any]) -> str:
    texts = {key: _quoted(value) for key, value in spec.items()}
    streams = ",\n".join(f"    {_quoted(name)}: {_quoted(stream)}" for name, stream in spec["streams"].items())
    channels = ",\n".join(f"    {_quoted(channel)}" for channel in spec["channels"])
    texts |= {"streams": f"{{\n{streams}\n  }}", "channels": f"[\n{channels}\n  ]"}
    return "{\n" + ",\n".join(f'  "{key}": {text}' for key, text in texts.items()) + "\n}\n"


def _toml(spec: Mapping[str, Any]) -> str:
    def inline(value: Any) -> str:
        if isinstance(value, Mapping):
            return "{ " + ", ".join(f"{key} = {_quoted(inner)}" for key, inner in value.items()) + " }"
        return _quoted(value)

    lines = [f"{key} = {inline(value)}" for key, value in spec.items() if key not in ("streams", "channels")]
    lines += ["channels = [", *(f"  {inline(channel)}," for channel in spec["channels"]), "]", "", "[streams]"]
    return "\n".join([*lines, *(f"{_quoted(name)} = {inline(one)}" for name, one in spec["streams"].items()), ""])


def _quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
