"""Dask's dashboard, loaded when someone first opens it. Importing bokeh would add half a second to every build."""

from typing import Any

from tornado import web


class DashboardOnDemand(web.Application):
    """Is asked for each path that the scheduler has no handler for, as is the dashboard that it adds behind itself."""

    def __init__(self, scheduler: Any) -> None:
        super().__init__()
        self._waiting = [scheduler]
        scheduler.http_application.add_application(self)

    def find_handler(self, request: Any, **options: Any) -> Any:
        while self._waiting:
            from distributed.dashboard.scheduler import connect

            scheduler = self._waiting.pop()
            connect(scheduler.http_application, scheduler.http_server, scheduler, prefix="/")
        return None
