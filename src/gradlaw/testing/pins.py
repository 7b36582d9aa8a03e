"""Words that a test pins, in a .safetensors file with a version and the environment."""

from collections.abc import Mapping
from pathlib import Path

from gradlaw.files.fields import require_version
from gradlaw.files.safetensors import read_safetensors, safetensors_bytes
from gradlaw.files.stored import Stored
from gradlaw.files.text import printable, write_bytes
from gradlaw.gate.environment import differences, environment
from gradlaw.spec.program import FORMAT_VERSION

_ENVIRONMENT = "environment."


def write_pins(path: Path, tensors: Mapping[str, Stored], more: Mapping[str, str] = {}) -> None:
    metadata = {f"{_ENVIRONMENT}{key}": text for key, text in environment().items()}
    write_bytes(
        path, [safetensors_bytes(tensors, {"gradlaw": str(FORMAT_VERSION), **metadata, **more})]
    )


def read_pins(path: Path) -> tuple[dict[str, Stored], dict[str, str]]:
    stored, metadata = read_safetensors(path)
    version = str(metadata.get("gradlaw", ""))
    require_version({"gradlaw": int(version) if version.isdecimal() else version or None})
    return stored, metadata


def changed_environment(metadata: Mapping[str, str]) -> str:
    named = (x for x in metadata if x.startswith(_ENVIRONMENT))
    then = {key.removeprefix(_ENVIRONMENT): str(metadata[key]) for key in named}
    return printable(
        f"environment: {'; '.join(differences(then, environment())) or 'the same as then'}"
    )
