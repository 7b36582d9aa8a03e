"""Freezes today's design as a new corpus: `python tests/freeze_corpus.py FILE`.

Put the file in `src/gradlaw/files/corpora/`, and add its number to `VERSIONS`.
"""

import sys
import zipfile

from gradlaw.files.corpus import dtypes_of
from gradlaw.gate.corpus_cases import lines_of
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.families import FORWARD_OPS
from gradlaw.spec.formats import FORMATS


def members():
    places = []
    for op in (*FORWARD_OPS, PROGRAM):
        dtypes = FORMATS.values() if op == PROGRAM else dtypes_of(op)
        found = {at: x for dtype in dtypes for at, x in lines_of(op, dtype).items()}
        places += found
        rows = (
            f"{place}\t{'all few' if line.is_among_few else 'all'}\t{line.case}\n"
            for place, lines in found.items()
            for line in lines
            if not line.has_extras
        )
        yield f"{op}.tsv", "".join(rows)
    yield "places.txt", "".join(f"{place}\n" for place in places)


if __name__ == "__main__":
    with zipfile.ZipFile(sys.argv[1], "x") as archive:
        for name, text in members():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED, 9)
