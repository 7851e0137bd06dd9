"""Tell the URL of a place in a bucket from a local path."""

import os
import re
from pathlib import Path

from tensormill.errors import Refused

SCHEMES = ("s3", "gs", "az")
URL_STARTS = tuple(f"{scheme}://" for scheme in SCHEMES)

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/+(.*)", re.DOTALL)  # A `Path` keeps only one of the two slashes.


def text_of(path: str | os.PathLike[str]) -> str:
    """As `os.fspath`, which would download a file that lies in a bucket."""
    return str(path) if isinstance(path, Path) else os.fspath(path)


def is_url(path: str | os.PathLike[str]) -> bool:
    return _URL.match(text_of(path)) is not None


def split_url(url: str | os.PathLike[str]) -> tuple[str, str]:
    """The bucket, as in "s3://raw", and the key in it, with no slash at either end."""
    match = _URL.match(text_of(url))
    assert match, "the caller has asked is_url"
    scheme, (name, _, key) = match[1].lower(), match[2].partition("/")
    if "@" in name or ":" in name or re.search(r"[?&](sig|x-amz-\w+|x-goog-\w+)=", match[2], re.IGNORECASE):
        raise Refused(
            f"This {scheme}:// URL holds a port or credentials, which would end up in logs and manifests. Give only "
            "s3://BUCKET/PATH, and the rest in the cloud's variables, such as AWS_ENDPOINT_URL and AWS_ACCESS_KEY_ID."
        )
    if scheme not in SCHEMES:
        raise Refused(f"{scheme}://{name}/{key}: only s3://, gs:// and az:// URLs are taken. Copy or mount it first.")
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise Refused(f'{scheme}://{name}/{key}: "{name}" cannot be the name of a bucket. Give {scheme}://BUCKET/PATH.')
    words: list[str] = []
    for word in key.split("/"):
        words = words[:-1] if word == ".." else words if word in ("", ".") else [*words, word]
    return f"{scheme}://{name}", "/".join(words)


def joined(*words: str) -> str:
    return "/".join(filter(None, words))
