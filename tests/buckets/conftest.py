import pytest

from proxy import proxy_to


@pytest.fixture
def proxy(s3, monkeypatch):
    """This process, and the commands that it starts, reach the server through this proxy."""
    with proxy_to(s3) as running:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{running.port}")
        yield running
