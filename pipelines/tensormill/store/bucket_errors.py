"""Say in a sentence why a request to a bucket failed, and what cures it. No secret passes into that sentence."""

import errno
import html
import os
import re

_SECRET_NAME = re.compile(r"(AWS|AZURE|GOOGLE)_\w*(SECRET|TOKEN|KEY|SAS)(?!\w*_(FILE|PATH)$)")
_KEYS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "gs": "GOOGLE_APPLICATION_CREDENTIALS",
    "az": "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY",
}
_PLACE = {"s3": "AWS_ENDPOINT_URL and AWS_REGION", "gs": "the network", "az": "AZURE_STORAGE_ACCOUNT_NAME"}
_BUSY = (408, 409, 429, 500, 502, 503, 504)
_EXPIRED = ("ExpiredToken", "TokenRefreshRequired", "RequestExpired")


class BucketError(OSError):
    """A bucket did not do what was asked. During a build that is an outage, whatever the cause."""

    status = 0  # of the server's answer, if there was one
    passing = False  # whether the same request may well succeed in a moment
    misconfigured = False  # whether, on first contact, the user's URL or variables are the likely cause

    def __str__(self) -> str:
        return str(self.strerror)


def bucket_error(text: str, *, status: int = 0, passing: bool = False, misconfigured: bool = False) -> BucketError:
    error = BucketError(errno.EHOSTDOWN, without_secrets(text))
    error.status, error.passing, error.misconfigured = status, passing, misconfigured
    return error


def explained(url: str, message: str) -> BucketError:
    """Read one of obstore's messages, which holds the server's whole answer and a dump of the request."""
    first, _, dump = message.partition("\n\nDebug source:")
    scheme = url.partition(":")[0]
    status = int(found[1]) if (found := re.search(r"status code: (\d{3})", first)) else 0
    code, words = (html.unescape(_between(tag, first)) for tag in ("Code", "Message"))
    server = found[0] if (found := re.search(r"https?://[^/\s?]+", first)) else "the server"
    answer = f"{server} answered {status} {code}".strip() + (f" ({words.splitlines()[0].rstrip('.')})" if words else "")
    if re.search(r"/latest/(api/token|meta-data)|/computeMetadata/|/metadata/identity/", first):
        text = f"no credentials were found, and this machine has no role of its own. Set {_KEYS[scheme]}."
    elif status in _BUSY or code == "RequestTimeout":
        return bucket_error(f"{url}: {answer}", status=status, passing=True)
    elif code in _EXPIRED:
        return bucket_error(f"{url}: {answer}. Renew the credentials.", status=status)
    elif code in ("NoSuchBucket", "ContainerNotFound"):
        text = f"there is no such bucket at {server}. Check its name and {_PLACE[scheme]}, or create it."
    elif status in (401, 403):
        text = f"{answer}. Check {_KEYS[scheme]}, and that those may list, read and, for an output, write there."
    elif status:
        text = f"{answer}. Check {_PLACE[scheme]}."
    elif "kind: Connect" in dump:
        cause = "its certificate is not trusted (AWS_CA_BUNDLE names your own)" if "ertificate" in dump else "no answer"
        text = f"{url}: cannot connect to {server}: {cause}. Check {_PLACE[scheme]}."
        return bucket_error(text, passing=True, misconfigured=True)
    elif re.search(r"HTTP error|HttpError|[Bb]ody", message):
        cause = "did not answer in time" if re.search(r"Timeout|TimedOut", dump) else "broke off its answer"
        return bucket_error(f"{url}: {server} {cause}", passing=True)
    else:
        text = f"{first[:300].rstrip('.')}. Check {_PLACE[scheme]}."
    return bucket_error(f"{url}: {text}", status=status, misconfigured=True)


def without_secrets(text: str) -> str:
    text = re.sub(r"(https?://)[^/\s]*@", r"\1", re.sub(r"(https?://[^\s?]*)\?\S*", r"\1", text))
    for name, value in os.environ.items():
        if _SECRET_NAME.match(name) and len(value) >= 8:
            text = text.replace(value, f"${name}")
    return text


def _between(tag: str, text: str) -> str:
    return found[1] if (found := re.search(f"<{tag}>(.*?)</{tag}>", text, re.DOTALL)) else ""
