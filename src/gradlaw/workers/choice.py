"""The workers that --jobs and --scheduler ask for."""

from gradlaw.backends.base import Backend
from gradlaw.backends.loader import load, require_backend
from gradlaw.spec.errors import BadRequest
from gradlaw.workers.processes import WorkerProcesses
from gradlaw.workers.tasks import Workers


def start_workers(
    backend: str | Backend, timeout: float, count: int, *, scheduler: str | None = None
) -> Workers:
    """`count` processes here, or else all the workers of the Dask scheduler at this address."""
    require_backend(backend)
    if not isinstance(backend, str):
        if scheduler is not None:
            raise BadRequest("a cluster needs the backend by name, such as py:MODULE:NAME")
        return Workers(backend)
    if scheduler is not None:
        from gradlaw.workers.cluster import Cluster

        return Cluster(backend, timeout, scheduler)
    return (
        WorkerProcesses(backend, timeout, count) if count > 1 else Workers(load(backend, timeout))
    )
