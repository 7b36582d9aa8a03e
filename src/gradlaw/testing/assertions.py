"""Assertions on words. There is no tolerance but a count of ULPs."""

from collections.abc import Mapping

from gradlaw.diff.comparison import Allowance
from gradlaw.diff.report import report_of
from gradlaw.files.stored import Stored
from gradlaw.reports.report import Report
from gradlaw.spec.errors import BadCase, brief
from gradlaw.testing.leaves import paired

_MOST_FINDINGS = 8


def mismatch(
    actual: Mapping[str, Stored], expected: Mapping[str, Stored], allowance: Allowance
) -> str:
    """How the tensors differ, or nothing if they do not."""
    findings = report_of(expected, actual, allowance, ("expected", "got")).findings
    more = [f"and {len(findings) - _MOST_FINDINGS:,} more"] * (len(findings) > _MOST_FINDINGS)
    return str(Report(findings=findings[:_MOST_FINDINGS], closing=more))


def whole_ulps(ulps: int) -> int:
    if isinstance(ulps, bool) or not hasattr(ulps, "__index__") or ulps < 0:
        raise BadCase(f"ulps must be a whole number, 0 or more, not {brief(ulps)}")
    return int(ulps)


def assert_same_words(actual: object, expected: object, *, any_nan: bool = True) -> None:
    """Asserts the same format, shape and bits, so that -0.0 is not 0.0.

    Each side is a tensor, or dicts and sequences of tensors. Python numbers are rounded to the
    other side's format. Arithmetic leaves a NaN's bits open, so every NaN counts as one, unless
    `any_nan` is false.
    """
    __tracebackhide__ = True
    if found := mismatch(*paired(actual, expected), Allowance(any_nan)):
        raise AssertionError(f"the words differ\n{found}")


def assert_within_ulps(actual: object, expected: object, ulps: int) -> None:
    """Asserts that each number lies at most `ulps` words from the expected one.

    The two zeros are 0 ULP apart. A NaN matches only a NaN, and an infinity only itself.
    """
    __tracebackhide__ = True
    allowance = Allowance(any_nan=True, ulps=whole_ulps(ulps))
    if found := mismatch(*paired(actual, expected), allowance):
        raise AssertionError(f"not within {ulps:,} ULP\n{found}")
