"""Fuzzes the parsers of targets.py. Only a GradlawError may come out.

    pip install atheris
    python tests/fuzz/parsers.py CORPUS_FOLDER -max_total_time=3600
    ONLY=lock,tensor_file python tests/fuzz/parsers.py ANOTHER_FOLDER -max_total_time=300

The first byte of an input picks the parser. An empty corpus folder is filled with valid inputs.
"""

import contextlib
import os
import random
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gradlaw"]):
    from damage import with_one_value_changed
    from targets import TARGETS

    from gradlaw.spec.errors import GradlawError

CHOSEN = [TARGETS[name] for name in os.environ.get("ONLY", ",".join(TARGETS)).split(",")]


def one_input(data):
    if data:
        with contextlib.suppress(GradlawError):
            CHOSEN[data[0] % len(CHOSEN)].read(data[1:])


def mutate(data, max_size, seed):
    dice = random.Random(seed)
    if dice.random() < 0.5 and (changed := with_one_value_changed(data[1:], dice)):
        return (data[:1] + changed)[:max_size]
    return atheris.Mutate(data, max_size)


def main():
    folders = [Path(argument) for argument in sys.argv[1:] if not argument.startswith("-")]
    if folders and not folders[0].is_file() and not any(folders[0].glob("*")):
        folders[0].mkdir(parents=True, exist_ok=True)
        for number, target in enumerate(CHOSEN):
            for index, sample in enumerate(target.samples()):
                (folders[0] / f"valid-{number}-{index}").write_bytes(bytes([number]) + sample)
    atheris.Setup(sys.argv, one_input, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
