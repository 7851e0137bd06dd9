"""Open the cluster that a request names."""

from collections.abc import Iterator
from contextlib import contextmanager

from tensormill_cluster.blame import witnessed
from tensormill_cluster.local import local_cluster
from tensormill_cluster.request import Cluster, ClusterError, Request


@contextmanager
def connect(request: Request) -> Iterator[Cluster]:
    if request.client is not None:
        with witnessed(request.client, request.shared_folder):
            slots = max(1, sum(request.client.nthreads().values()))
            yield Cluster(request.client, slots, request.client.dashboard_link)
    elif request.target == "local":
        with local_cluster(request) as cluster:
            yield cluster
    else:
        raise ClusterError(f'--cluster {request.target}: only "local" is known.')
