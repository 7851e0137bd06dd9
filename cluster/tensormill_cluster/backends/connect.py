"""Open the cluster that a request names. Each kind is imported only when it is asked for."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from tensormill_cluster.backends.local import local_cluster, quiet
from tensormill_cluster.dashboard.page import published
from tensormill_cluster.dashboard.performance import recorded
from tensormill_cluster.jobqueue.profile import Profile
from tensormill_cluster.request import Cluster, Request


@contextlib.contextmanager
def connect(request: Request, board: Callable[[], dict[str, Any]]) -> Iterator[Cluster]:
    """`board` gives what the /build page shows, and is called from another thread."""
    with opened(request) as cluster, published(cluster.client, board), recorded(cluster.client, request):
        yield cluster


@contextlib.contextmanager
def opened(request: Request) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        if request.target is None:
            yield stack.enter_context(local_cluster(request))
        elif isinstance(request.target, Profile):
            from tensormill_cluster.jobqueue.cluster import queued_cluster

            yield stack.enter_context(queued_cluster(request.target, request))
        else:
            from tensormill_cluster.backends.attached import attached, dialled

            client = request.target
            if isinstance(client, str):
                stack.enter_context(quiet(request.verbose))
                client = stack.enter_context(dialled(client))
            yield stack.enter_context(attached(client, request))
