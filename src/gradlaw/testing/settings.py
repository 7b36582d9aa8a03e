"""The settings of a suite of laws, from [tool.gradlaw] in pyproject.toml."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from gradlaw.backends.loader import DEFAULT_TIMEOUT
from gradlaw.files.acceptances import checked_reason, load_acceptances, read_reasons
from gradlaw.files.fields import only_known, typed, within
from gradlaw.files.profiles import NAMED
from gradlaw.files.text import read_text
from gradlaw.files.toml_text import flattened
from gradlaw.spec.errors import BadCase, BadRequest, Refusal, brief
from gradlaw.spec.symptoms import Known

_KINDS: dict[str, tuple[tuple[type, ...], str]] = {
    **dict.fromkeys(("ops", "dtypes", "laws"), ((list, str), "a list of names")),
    **dict.fromkeys(("budget", "profile"), ((str,), "a string")),
    "seed": ((int,), "a whole number"),
    "exact": ((bool,), "true or false"),
    "timeout": ((int, float), "a number of seconds"),
    "accepted": ((dict, str), "a table of reasons, or the name of a file of them"),
}


@dataclass(frozen=True)
class Settings:
    """As the options of `gradlaw check`."""

    ops: Any = ()
    dtypes: Any = ()
    laws: Any = ()
    budget: str = "standard"
    seed: int = 0
    exact: bool = False
    profile: Any = None
    timeout: float = DEFAULT_TIMEOUT
    accepted: Mapping[str, str] | str | PathLike[str] = field(default_factory=dict)
    """Reasons, each by its failure or by a pattern of test ids. Or a file of acceptances."""

    @property
    def known(self) -> Known:
        if not isinstance(self.accepted, Mapping):
            return Known(load_acceptances(Path(self.accepted)))
        return Known(read_reasons({x: why for x, why in self.accepted.items() if ":" in x}))

    @property
    def failing_tests(self) -> dict[str, str]:
        reasons = self.accepted if isinstance(self.accepted, Mapping) else {}
        return {x.lower(): checked_reason(x, why) for x, why in reasons.items() if ":" not in x}

    def overridden(self, given: Mapping[str, Any]) -> "Settings":
        given = {name: value for name, value in given.items() if value is not None}
        only_known(given, [each.name for each in fields(self)])
        if given.get("exact") or "profile" in given:  # either takes the place of both
            given = {"exact": False, "profile": None} | given
        settings = replace(self, **given)
        if not 0 < settings.timeout <= 10**6:
            raise BadCase(f"timeout must be a positive number of seconds, not {settings.timeout}")
        with within("accepted"):
            _ = settings.known, settings.failing_tests
        return settings


def project_settings(root: Path) -> Settings:
    """From the nearest pyproject.toml, at `root` or above it."""
    candidates = (folder / "pyproject.toml" for folder in (root, *root.parents))
    path = next(filter(Path.is_file, candidates), None)
    if path is None:
        return Settings()
    try:
        document = tomllib.loads(read_text(path))
        with within("tool.gradlaw"):
            given = typed(typed(document.get("tool", {}), dict).get("gradlaw", {}), dict)
            return Settings().overridden(_checked(given, path.parent))
    except (ValueError, Refusal) as error:
        raise BadRequest(f"{path}: {error}") from None


def _checked(given: dict[str, Any], folder: Path) -> dict[str, Any]:
    if "backend" in given:
        raise BadCase("a backend can be a command, so it is named in the test file and not here")
    for name in given.keys() & _KINDS.keys():
        (types, wanted), value = _KINDS[name], given[name]
        is_names = not isinstance(value, list) or all(isinstance(x, str) for x in value)
        if type(value) not in types or not is_names:
            raise BadCase(f"{name} must be {wanted}, not {brief(value)}")
    if given.get("profile", "spec") not in NAMED:
        given["profile"] = folder / given["profile"]
    accepted = given.get("accepted", {})
    return given | {
        "accepted": folder / accepted if isinstance(accepted, str) else flattened(accepted)
    }
