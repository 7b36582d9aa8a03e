"""docs/commands.md, from the commands' declarations."""

from typer.main import get_command

from gradlaw.cli.app import app_with
from gradlaw.cli.options import BACKENDS

INTRODUCTION = """\
# The commands

| exit status | meaning |
|---|---|
| 0 | all is well |
| 1 | a violation, a backend's crash, a changed result, or a proof that does not hold |
| 2 | the request could not be carried out, or nothing could be judged |
| 130 | interrupted |

The `--max-…` options of `check`, `run` and `serve` are among [the limits](limits.md).
`make docs` writes this page.
"""
PAGES = {
    **dict.fromkeys(("check", "laws"), "checking.md"),
    "probe": "checking.md#profiles",
    **dict.fromkeys(("lock", "gate"), "ci.md#lock-and-gate"),
    "diff": "ci.md#diff",
    "audit": "audit.md",
    "sweep": "sweeps.md",
    "run": "cases.md#running-cases",
    "serve": "protocol.md#gradlaw-serve",
    "vectors": "protocol.md#test-vectors",
    "init": "backends.md#the-starters",
    "prove": "proofs.md",
    "explain": "teaching.md",
}


def row(parameter) -> str:
    name = (parameter.metavar or parameter.name.upper()).removeprefix("[").replace("]...", "...")
    if parameter.param_type_name == "option":
        name = ", ".join(parameter.opts) + ("" if parameter.is_flag else f" {name}")
    has_default = parameter.default not in (None, "") and parameter.default is not False
    default = f" The default is {parameter.default}." if has_default else ""
    required = " Required." if parameter.required and parameter.opts[0].startswith("-") else ""
    meaning = (parameter.help or "").replace(BACKENDS, "[A backend](checking.md#backends).")
    cells = [f"`{name}`", f"{meaning}{default}{required}".strip()]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def section(name: str, command) -> str:
    summary = " ".join(command.help.split("\n\n")[0].split())
    rows = "".join(row(x) for x in command.params if not x.name.startswith("max_"))
    heading = f"## [{name}]({PAGES[name]})\n\n{summary}\n\n"
    return f"{heading}| argument | meaning |\n|---|---|\n{rows}"


def page() -> str:
    commands = get_command(app_with()).commands
    return "\n".join([INTRODUCTION, *(section(*each) for each in commands.items())])
