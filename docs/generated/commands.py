"""docs/commands.md, from the commands' declarations."""

from typer.main import get_command

from gradlaw.cli.app import app_with
from gradlaw.cli.options import BACKENDS

INTRODUCTION = """\
# The commands

`gradlaw COMMAND --help` prints one command's part of this page, which `make docs` writes.

| exit status | meaning |
|---|---|
| 0 | all is well |
| 1 | a violation, a backend's crash, a changed result, or a proof that does not hold |
| 2 | the request could not be carried out, or too little could be judged |
| 130 | interrupted. The results so far are printed and written |
| 141 | the output's pipe was closed. The files are still written |

| command | does |
|---|---|
"""
OPTIONS = """
## Options

The `--max-…` options are among [the limits](formats.md#limits).

| option | of | meaning |
|---|---|---|
"""
PAGES = {
    **dict.fromkeys(("check", "laws"), "checking.md"),
    "probe": "checking.md#profiles",
    **dict.fromkeys(("lock", "gate"), "ci.md"),
    "diff": "ci.md#diff",
    "audit": "audit.md",
    "sweep": "sweeps.md",
    "run": "formats.md#cases",
    "vectors": "formats.md#test-vectors",
    **dict.fromkeys(("serve", "init"), "backends.md#any-other-language"),
    "prove": "evidence.md#proofs",
    "explain": "teaching.md",
}


def row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def spelled(parameter) -> str:
    name = (parameter.metavar or parameter.name.upper()).replace("[NAME=VALUE]", "NAME=VALUE")
    if parameter.param_type_name != "option":
        return name
    return ", ".join(parameter.opts) + ("" if parameter.is_flag else f" {name}")


def meaning(parameter) -> str:
    has_default = parameter.default not in (None, "") and parameter.default is not False
    default = f" The default is {parameter.default}." if has_default else ""
    text = (parameter.help or "").replace(BACKENDS, "[A backend](checking.md#backends).")
    return text + default + " Required." * parameter.required


def page() -> str:
    summaries, options = [], {}
    for name, command in get_command(app_with()).commands.items():
        arguments = [spelled(x) for x in command.params if x.param_type_name != "option"]
        summary = " ".join(command.help.split("\n\n")[0].split())
        summaries.append(row(f"[`{' '.join([name, *arguments])}`]({PAGES[name]})", summary))
        for x in command.params:
            if x.param_type_name == "option" and not x.name.startswith("max_"):
                options.setdefault((spelled(x), meaning(x)), []).append(name)
    rows = [row(f"`{x}`", ", ".join(names), text) for (x, text), names in sorted(options.items())]
    return "".join([INTRODUCTION, *summaries, OPTIONS, *rows])
