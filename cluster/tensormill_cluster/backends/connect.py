"""Open the cluster that a request names. Each kind is imported only when it is asked for."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from tensormill_cluster.backends.local import local_cluster, quiet
from tensormill_cluster.dashboard.page import build_page
from tensormill_cluster.dashboard.performance import performance_report
from tensormill_cluster.execution.crumb_relay import crumbs_received
from tensormill_cluster.execution.log_relay import logs_received
from tensormill_cluster.jobqueue.profile import Profile
from tensormill_cluster.request import Cluster, Request


@contextlib.contextmanager
def connect(request: Request, snapshot: Callable[[], dict[str, Any]]) -> Iterator[Cluster]:
    """Open a cluster for a build, with its /build page and its performance report.

    `snapshot` returns what the page shows, and is called from another thread.
    """
    with (
        opened(request) as cluster,
        logs_received(cluster.client, request.say, request.warn) as topic,
        crumbs_received(cluster.client, request.relay_topic, request.shared_folder),
        build_page(cluster.client, snapshot),
        performance_report(cluster.client, request),
    ):
        cluster.log_topic, cluster.relay_topic = topic, request.relay_topic
        yield cluster


@contextlib.contextmanager
def opened(request: Request) -> Iterator[Cluster]:
    """Start or borrow the cluster that `request.target` names, and release it when the block ends."""
    with contextlib.ExitStack() as stack:
        if request.target is None:
            yield stack.enter_context(local_cluster(request))
        elif isinstance(request.target, Profile):
            from tensormill_cluster.jobqueue.cluster import queued_cluster

            yield stack.enter_context(queued_cluster(request.target, request))
        else:
            from tensormill_cluster.backends.attached import attached, client_at

            client = request.target
            if isinstance(client, str):
                stack.enter_context(quiet(request.verbose))
                client = stack.enter_context(client_at(client))
            yield stack.enter_context(attached(client, request))
