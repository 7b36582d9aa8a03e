"""Errors that tell of a device's means, and nothing of whether it computes rightly."""

import re

from gradlaw.spec.cases import NotOffered

OUT_OF_MEMORY = "it ran out of memory"

_OUT_OF_MEMORY = re.compile(
    r"\bout.?of.?(?!bound|range)(\w+ )?memory|\bMemoryError\b|RESOURCE_EXHAUSTED|ALLOC_FAILED"
    r"|bad_alloc|(can't|cannot|unable to|failed to) allocate(?! (\w+ )?register)"
    r"|memory allocation of \d+ bytes failed",
    re.IGNORECASE,
)
_LACKS_A_FORMAT = re.compile(
    r"does not have support for that dtype|MPS framework doesn't support", re.IGNORECASE
)


def is_out_of_memory(said: str) -> bool:
    return bool(_OUT_OF_MEMORY.search(said))


def excuse_in(said: str) -> NotOffered | None:
    if is_out_of_memory(said):
        return NotOffered(OUT_OF_MEMORY)
    return NotOffered("the device lacks the format") if _LACKS_A_FORMAT.search(said) else None
