"""S3 servers on the loopback interface, and the variables that point clients at them and nowhere else."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

KEY, SECRET = "dummy-key", "dummy-secret-0123456789"


def variables(port, key=KEY, secret=SECRET):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def reserved_port():
    """A socket that holds a free port, and refuses connections to it."""
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    return holder


def given_up(holder):
    with holder:
        return holder.getsockname()[1]


@contextlib.contextmanager
def s3_server(folder, holder=None):
    """Yields the port of MinIO, or of moto where MinIO is not installed."""
    port = given_up(holder or reserved_port())
    if shutil.which("minio"):
        command = ["minio", "server", folder / "data", "--address", f"127.0.0.1:{port}", "--certs-dir", folder / "tls"]
    else:
        assert os.environ.get("CI") != "true", "minio is not installed"
        command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    with _running(command, folder, settings | variables(port), f"http://127.0.0.1:{port}/minio/health/cluster"):
        yield port


@contextlib.contextmanager
def garage(folder):
    """Yields the variables for a Garage server, which ignores conditions on writes. It has the bucket "sets"."""
    port, rpc = given_up(reserved_port()), given_up(reserved_port())
    (folder / "garage.toml").write_text(
        f'metadata_dir = "{folder}/meta"\ndata_dir = "{folder}/data"\ndb_engine = "sqlite"\nreplication_factor = 1\n'
        f'rpc_bind_addr = "127.0.0.1:{rpc}"\nrpc_public_addr = "127.0.0.1:{rpc}"\nrpc_secret = "{"0" * 64}"\n'
        f'[s3_api]\ns3_region = "us-east-1"\napi_bind_addr = "127.0.0.1:{port}"\n'
    )
    command, key, secret = ["garage", "-c", folder / "garage.toml"], "GK" + "1" * 24, "2" * 64

    def run(*words):
        return subprocess.run([*command, *words], capture_output=True, text=True, check=True).stdout

    with _running([*command, "server"], folder, {}, f"http://127.0.0.1:{port}/"):
        run("layout", "assign", "-z", "here", "-c", "1G", run("node", "id", "-q").partition("@")[0])
        run("layout", "apply", "--version", "1")
        run("key", "import", "--yes", key, secret)
        run("bucket", "create", "sets")
        run("bucket", "allow", "--read", "--write", "sets", "--key", key)
        yield variables(port, key, secret)


def files_at(port):
    """Arrow's client, so that tests fill and inspect buckets without the code that they test."""
    from pyarrow import fs

    place = {"endpoint_override": f"http://127.0.0.1:{port}", "region": "us-east-1"}
    return fs.S3FileSystem(access_key=KEY, secret_key=SECRET, allow_bucket_creation=True, **place)


def new_bucket(port):
    files_at(port).create_dir(name := f"b-{secrets.token_hex(6)}")
    return f"s3://{name}"


def put(port, url, content):
    with files_at(port).open_output_stream(url.removeprefix("s3://"), compression=None) as file:
        file.write(content)


def upload(port, folder, url):
    """Copy a folder's files to below a URL, which is returned."""
    from obstore.store import S3Store

    keys = {"access_key_id": KEY, "secret_access_key": SECRET, "region": "us-east-1"}
    store = S3Store.from_url(url, endpoint=f"http://127.0.0.1:{port}", client_options={"allow_http": True}, **keys)
    paths = [path for path in Path(folder).rglob("*") if path.is_file()]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda path: store.put(path.relative_to(folder).as_posix(), path), paths))
    return url


def download(port, url, folder):
    """Copy all that lies below a URL into a folder, which is returned."""
    from pyarrow import fs

    files, root = files_at(port), url.removeprefix("s3://")
    for info in files.get_file_info(fs.FileSelector(root, recursive=True, allow_not_found=True)):
        if info.is_file:
            (path := Path(folder, info.path[len(root) + 1 :])).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(files.open_input_file(info.path).read())
    return Path(folder)


@contextlib.contextmanager
def _running(command, folder, settings, ready_url):
    with open(folder / "server.log", "w") as log:
        process = subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 120
        while not _answers(ready_url):
            assert process.poll() is None and time.monotonic() < deadline, (folder / "server.log").read_text()
            time.sleep(0.05)
        yield
    finally:
        process.kill()
        process.wait()


def _answers(url):
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10).close()
    except urllib.error.HTTPError as answer:
        return answer.code < 500
    except OSError:
        return False
    return True
