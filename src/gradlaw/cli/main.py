"""Where the command line starts. It imports nothing slow until Ctrl-C is taken care of."""

import os
import signal
import sys


def main() -> None:
    numbers = [getattr(signal, x) for x in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, x)]
    heeded = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]
    received: list[int] = []
    has_begun = False

    def stop(number: int, _: object) -> None:
        """The first signal waits for the imports, so that the reports can still be seen to."""
        received.append(number)
        if has_begun:
            raise KeyboardInterrupt  # ending by an exception ends every child process too
        signal.signal(number, signal.SIG_DFL)

    for number in heeded:
        signal.signal(number, stop)
    if sys.argv[1:2] != ["audit"]:  # whose script must compute as it does alone
        # numpy's own threads would only compete with the jobs.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Or glibc would hand each large temporary back to the system, and fault its pages in again.
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**28))

    from gradlaw.cli.app import app_for
    from gradlaw.cli.endings import status_of

    app = app_for(sys.argv[1:])

    def command() -> None:
        nonlocal has_begun
        try:
            has_begun = True
            if received:
                raise KeyboardInterrupt
            app(prog_name="gradlaw")
        except Exception:
            if received:  # an import that is interrupted may raise an error of its own
                raise KeyboardInterrupt from None
            raise
        finally:
            has_begun = False

    sys.exit(status_of(command, sys.argv[1:]))
