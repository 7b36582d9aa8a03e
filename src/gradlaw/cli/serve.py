"""`gradlaw serve`."""

from gradlaw.backends import server
from gradlaw.backends.loader import load
from gradlaw.cli import options
from gradlaw.cli.options import with_limit_options
from gradlaw.cli.streams import PIPE_CLOSED
from gradlaw.spec.errors import BadRequest


@with_limit_options
def serve(backend: options.Backend, timeout: options.Timeout = 30) -> int:
    cases, replies = server.claim_standard_streams()
    with load(backend, timeout) as loaded:
        try:
            with replies:
                server.serve(loaded, cases, replies)
        except BrokenPipeError:
            return PIPE_CLOSED
        except OSError as error:
            raise BadRequest(f"standard input or output failed: {error.strerror}") from None
    return 0
