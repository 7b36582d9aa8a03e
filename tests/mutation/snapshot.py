"""A private copy of the tree, imported as `gradlaw`, and the ways to put other code in it."""

import gc
import hashlib
import shutil
import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType

TARGETS = ("spec", "reference", "fast")
LEFT_OUT = ("fast/compiled.py", "fast/jit.py", "spec/profile.py", "spec/verdicts.py")
"""numba would take seconds to compile each mutant, and only foreign backends need the judge."""
EXAMPLE_RUNNER = "tests/spec/test_examples.py"


class Snapshot:
    """Edits to the tree cannot disturb a run, and no mutant is ever written to a file."""

    def __init__(self, tree: Path, folder: Path) -> None:
        self.root = folder
        ignored = shutil.ignore_patterns("__pycache__", *TARGETS, "laws")
        shutil.copytree(tree / "src" / "gradlaw", folder / "gradlaw", ignore=ignored)
        for name in (*TARGETS, "laws"):
            shutil.copytree(tree / name, self.path(name), ignore=ignored)
            (folder / name).symlink_to(self.path(name))
        (folder / EXAMPLE_RUNNER).parent.mkdir(parents=True)
        shutil.copy(tree / EXAMPLE_RUNNER, folder / EXAMPLE_RUNNER)
        self.compiled: dict[str, CodeType] = {}
        self.functions: dict[tuple[str, str], list[FunctionType]] = {}
        sys.path.insert(0, str(folder))
        sys.meta_path.insert(0, self)

    def path(self, file: str) -> Path:
        return self.root / "gradlaw" / file

    def targets(self) -> dict[str, str]:
        """The text of each file to mutate."""
        paths = [path for name in TARGETS for path in sorted(self.path(name).rglob("*.py"))]
        files = {str(path.relative_to(self.path(""))): path for path in paths}
        return {file: files[file].read_text("utf-8") for file in files if file not in LEFT_OUT}

    def digest(self) -> str:
        paths = sorted(path for path in self.path("").rglob("*") if path.suffix in (".py", ".md"))
        return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()

    def find_spec(self, name: str, path: list[str] | None, target: object) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.partition(".")[0] == "gradlaw" else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin, self.compiled)
            # With no `__file__`, Hypothesis does not parse the module for constants in each fork.
            spec.has_location = False
        return spec

    def compile(self, file: str, source: object) -> CodeType:
        return compile(source, str(self.path(file)), "exec", dont_inherit=True)

    def forget(self, replacements: Mapping[str, CodeType]) -> None:
        """Makes the next import of `gradlaw` start afresh, with other code for these files."""
        self.compiled.update({str(self.path(file)): code for file, code in replacements.items()})
        for name in [name for name in sys.modules if name.partition(".")[0] == "gradlaw"]:
            del sys.modules[name]

    def index_functions(self) -> None:
        for found in gc.get_objects():
            if type(found) is FunctionType:
                key = found.__code__.co_filename, found.__code__.co_qualname
                self.functions.setdefault(key, []).append(found)

    def swap(self, module: CodeType, scope: str) -> bool:
        """Gives a loaded function its code from `module`, which is far quicker than importing."""
        live = self.functions.get((module.co_filename, scope), [])
        new = [code for code in _nested(module) if code.co_qualname == scope]
        if len(live) != 1 or len(new) != 1 or live[0].__code__.co_freevars != new[0].co_freevars:
            return False
        live[0].__code__ = new[0]
        return True


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, compiled: dict[str, CodeType]) -> None:
        super().__init__(name, path)
        self.compiled = compiled

    def get_code(self, fullname: str) -> CodeType:
        if self.path not in self.compiled:
            self.compiled[self.path] = self.source_to_code(self.get_data(self.path), self.path)
        return self.compiled[self.path]
