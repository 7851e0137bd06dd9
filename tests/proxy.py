"""An HTTP proxy in front of a server on this machine. It logs requests, and can delay them or make them fail."""

import contextlib
import http.client
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote

BUSY, DROPPED, CUT, STALLED, EXPIRED = "busy", "dropped", "cut", "stalled", "expired"
"""The server does not see a request that is BUSY or EXPIRED. It carries out one that is DROPPED, CUT or STALLED."""

_ERRORS = {BUSY: (503, "SlowDown"), EXPIRED: (400, "ExpiredToken")}


class Request(NamedTuple):
    method: str
    path: str
    range: str | None


class Proxy(ThreadingHTTPServer):
    """`fault_of` is asked about each request, and returns one of the faults above or None."""

    request_queue_size = 256

    def __init__(self, upstream_port, delay_s):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream_port, self.delay_s, self.port = upstream_port, delay_s, self.server_address[1]
        self.requests, self.faults, self.fault_of, self.closed = [], [], lambda request: None, threading.Event()

    def fetches(self, below):
        """The requests for the content of files below a URL."""
        start = below.removeprefix("s3:/")
        return [one for one in self.requests if one.method == "GET" and one.path.startswith(start)]

    def handle_error(self, request, client_address):
        """Clients are killed, and hang up on stalled answers."""


@contextlib.contextmanager
def proxy_to(port, delay_s=0.0):
    with Proxy(port, delay_s) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.closed.set()
            proxy.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def setup(self):
        super().setup()
        self.upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)

    def finish(self):
        self.upstream.close()
        super().finish()

    def forward(self):
        proxy, request = self.server, Request(self.command, unquote(self.path), self.headers["Range"])
        body = self.rfile.read(length := int(self.headers["Content-Length"] or 0))
        if len(body) < length:
            raise ConnectionError
        proxy.requests.append(request)
        if fault := proxy.fault_of(request):
            proxy.faults.append(fault)
        time.sleep(proxy.delay_s)
        if fault in _ERRORS:
            status, code = _ERRORS[fault]
            return self.answer(status, [], f"<Error><Code>{code}</Code></Error>".encode())
        self.upstream.request(self.command, self.path, body, dict(self.headers))
        answer = self.upstream.getresponse()
        content = answer.read()
        if fault == STALLED:
            proxy.closed.wait(60)
        self.close_connection |= fault in (DROPPED, CUT, STALLED)
        if fault in (DROPPED, STALLED):
            return None
        return self.answer(answer.status, answer.getheaders(), content, cut=fault == CUT)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = forward

    def answer(self, status, headers, content, cut=False):
        headers = {name.lower(): value for name, value in headers}
        if self.command != "HEAD" or "content-length" not in headers:
            headers["content-length"] = len(content)
        self.send_response_only(status)
        for name in headers.keys() - {"transfer-encoding", "connection"}:
            self.send_header(name, headers[name])
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: len(content) // 2] if cut else content)

    def log_message(self, *arguments):
        pass
