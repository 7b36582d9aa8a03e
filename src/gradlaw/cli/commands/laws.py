"""The arguments of `laws`."""

from gradlaw.cli import options
from gradlaw.cli.options import split


def laws(op: options.Ops = None, law: options.Laws = None) -> None:
    """List the laws, with their statements and clauses."""
    from gradlaw.cli.listing import laws_command

    laws_command(split(op), split(law))
