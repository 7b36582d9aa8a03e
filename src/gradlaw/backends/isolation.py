"""The child in which a Python backend runs, so that its crash or hang costs one case and no more.

It also keeps whatever the library does to the floating-point mode away from the judge.
"""

import json
import os
import sys
import warnings
from dataclasses import replace

from gradlaw.backends.loader import load_here
from gradlaw.backends.server import claim_standard_streams, serve, write_line
from gradlaw.backends.spool import Spooled
from gradlaw.backends.wire import PACKED
from gradlaw.spec.cases import Refused
from gradlaw.spec.errors import GradlawError
from gradlaw.spec.limits import Limits, limited


def main(name: str, limits: str, spool: str | None = None) -> None:
    cases, replies = claim_standard_streams()
    warnings.simplefilter("ignore", RuntimeWarning)
    wire = Spooled(os.fdopen(int(spool), "r+b", 0)) if spool else PACKED
    try:
        backend = load_here(name)
    except GradlawError as error:
        write_line(replies, Refused(type(error).__name__, str(error)).to_json())
        return
    with limited(replace(Limits(**json.loads(limits)), line_bytes=2**40)):
        serve(backend, cases, replies, wire)


if __name__ == "__main__":
    main(*sys.argv[1:])
