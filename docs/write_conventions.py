"""Writes the table of conventions in findings.md, from the reports of `gradlaw check --json`.

python docs/write_conventions.py torch.json jax.json ...
"""

import json
import re
import sys
from pathlib import Path

from gradlaw.files.text import write_text
from gradlaw.spec.conventions import CONVENTIONS

PAGE = Path(__file__).with_name("findings.md")
MOST_NAMED = 4


def cell(by_op: dict[str, str | dict[str, str]]) -> str:
    ops_by_value: dict[str, list[str]] = {}
    for op, given in by_op.items():
        for value in dict.fromkeys(given.values() if isinstance(given, dict) else [given]):
            ops_by_value.setdefault(value, []).append(op)
    return "; ".join(
        f"**{value}**: {', '.join(ops) if len(ops) <= MOST_NAMED else f'{len(ops)} ops'}"
        for value, ops in ops_by_value.items()
    )


def table(reports: list[dict]) -> str:
    profiles = [report["profile"] for report in reports]
    measured = [profile["measured"] for profile in profiles]
    rows = [
        ["", *(f"{r['backend']} {r['version']}" for r in reports)],
        ["---"] * (1 + len(reports)),
    ]
    for name in CONVENTIONS:
        cells = [cell(profile["conventions"].get(name, {})) for profile in profiles]
        rows += [[f"`{name}`", *cells]] if any(cells) else []
    for op in measured[0]["ulps"]:
        errors = (each["ulps"].get(op, {}).get("float32") for each in measured)
        rows.append([f"`{op}`, ULPs", *("not offered" if n is None else f"{n:,}" for n in errors)])
    rows.append(["order of a sum", *(each["summation"]["float32"][:30] for each in measured)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    text = table([json.loads(Path(name).read_text()) for name in sys.argv[1:]])
    marked = re.compile(r"(?<=<!-- conventions -->\n).*(?=<!-- end -->)", re.DOTALL)
    write_text(PAGE, marked.sub(lambda _: text, PAGE.read_text()))
