"""The arguments of `laws`."""

from gradlaw.cli import options
from gradlaw.cli.commands.prove import Clauses
from gradlaw.cli.options import split


def laws(op: options.Ops = None, law: options.Laws = None, clause: Clauses = None) -> None:
    """List the laws, and how far each clause is proved, enumerated or tested."""
    from gradlaw.cli.listing import laws_command

    laws_command(split(op), split(law), split(clause))
