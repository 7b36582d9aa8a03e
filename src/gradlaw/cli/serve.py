"""`gradlaw serve`."""

from gradlaw.backends import server
from gradlaw.backends.loader import load
from gradlaw.cli import options
from gradlaw.cli.options import with_limit_options


@with_limit_options
def serve(backend: options.Backend, timeout: options.Timeout = 30) -> int:
    streams = server.claim_standard_streams()
    with load(backend, timeout) as loaded:
        server.serve(loaded, *streams)
    return 0
