"""Runs a Python script under an audit, as `python` would run it."""

import runpy
import sys
import traceback
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

from gradlaw.audit.api import TorchAudit
from gradlaw.audit.outcome import Outcome, Request
from gradlaw.spec.errors import BadRequest


def audit_script(script: Path, arguments: Sequence[str], request: Request) -> Outcome:
    """However the script ends, what was found so far comes back."""
    if not script.is_file():
        raise BadRequest(f"{script}: there is no such file")
    audit, argv, path = TorchAudit(request), sys.argv, list(sys.path)
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        with chdir("."), audit:
            runpy.run_path(str(script), run_name="__main__")
    except (KeyboardInterrupt, SystemExit):
        pass
    except BaseException as error:
        if not audit.audit.outcome.ending:
            raise  # the trace could not be saved
        _print_as_python_would(error, script)
    finally:
        sys.argv, sys.path[:] = argv, path
    return audit.audit.outcome


def _print_as_python_would(error: BaseException, script: Path) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != str(script):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
