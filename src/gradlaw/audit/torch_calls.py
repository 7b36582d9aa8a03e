"""One call of an aten op: its operands as they were, its results, and how to make it again."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch

from gradlaw.audit.calls import Call, Result
from gradlaw.audit.claims import flattened
from gradlaw.audit.memory import checksum, copy_of
from gradlaw.audit.torch_tensors import array_of, format_of, require_readable, tensor_of
from gradlaw.backends.libraries.torch import tf32_switches
from gradlaw.fast.arrays import FORMAT_OF, Array
from gradlaw.formulas.aten import entry_for
from gradlaw.formulas.scene import NoFormula, Scene
from gradlaw.laws.generators.sketch import Term
from gradlaw.spec.values import Value

Arguments = dict[str, Any]

_OF_PLACEMENT = ("layout", "device", "pin_memory", "memory_format", "generator", "non_blocking")


class Schema:
    """What an op's declaration and our table say of it."""

    def __init__(self, func: Any) -> None:
        self.func, self.name, declared = func, str(func), func._schema
        space, _, name = declared.name.partition("::")
        self.entry = (
            entry_for(name, declared.overload_name or "default") if space == "aten" else None
        )
        self.names = [x.name for x in declared.arguments]
        self.positional = [x.name for x in declared.arguments if not x.kwarg_only]
        self.defaults = {
            x.name: None if x.name == "dtype" else x.default_value for x in declared.arguments
        }
        self.outs = {x.name for x in declared.arguments if x.is_out}
        self.writes = {x.name for x in declared.arguments if x.alias_info and x.alias_info.is_write}
        if self.entry and self.entry.writes:
            self.writes = self.outs | set(self.entry.writes)
        self.returns = [x.name for x in declared.returns]
        self.is_random = torch.Tag.nondeterministic_seeded in func.tags

    def bound(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
        return {**dict(zip(self.names, args, strict=False)), **kwargs}

    def called(self, arguments: Arguments) -> Any:
        given = [name for name in self.positional if name in arguments]
        rest = {name: x for name, x in arguments.items() if name not in given}
        return self.func(*(arguments[name] for name in given), **rest)

    def parts(self, arguments: Arguments) -> list[Arguments]:
        """For an op over lists, the arguments of a call for each place in them."""
        if not (self.entry and self.entry.is_listwise):
            return [arguments]
        count = max(len(x) for x in arguments.values() if isinstance(x, list | tuple))
        whole = {
            name: x.tolist() if name == "scalars" and torch.is_tensor(x) else x
            for name, x in arguments.items()
        }
        return [
            {
                name: x[at : at + 1] if isinstance(x, list | tuple) else x
                for name, x in whole.items()
            }
            for at in range(count)
        ]


schema_of = cache(Schema)


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from tensors_in(each)


def _mapped(value: Any, of_tensor: Callable[[], Any], of_other: Callable[[Any], Any]) -> Any:
    if isinstance(value, list | tuple):
        return [_mapped(each, of_tensor, of_other) for each in value]
    return of_tensor() if isinstance(value, torch.Tensor) else of_other(value)


def _storage(tensor: Any) -> int:
    return int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())


class _Operand(NamedTuple):
    name: str
    tensor: Any
    is_written: bool
    is_copied: bool


def written_storages(schema: Schema, arguments: Arguments) -> set[int]:
    written = [x for name in schema.writes for x in tensors_in(arguments.get(name))]
    for tensor in written:
        require_readable(tensor)
    return set(map(_storage, written))


class TorchCall(Call):
    """It is made before the op is called, and `finish` is told what came back."""

    def __init__(self, schema: Schema, arguments: Arguments, written: set[int]) -> None:
        """`written` are the storages that the whole call may change."""
        self.schema, self.arguments = schema, arguments
        self.op, self.is_random = schema.name, schema.is_random
        named = [(name, x) for name, value in arguments.items() for x in tensors_in(value)]
        for _, tensor in named:
            require_readable(tensor)
        self.tensors = [
            _Operand(name, x, name in schema.writes, _storage(x) in written) for name, x in named
        ]
        self.operand_names = ["x" if name == "self" else name for name, _ in named]
        arrays = [array_of(x.tensor) for x in self.tensors]
        self.operands = [
            copy_of(a) if x.is_copied else a for x, a in zip(self.tensors, arrays, strict=True)
        ]
        self._checksums = {
            at: checksum(a)
            for at, a in enumerate(arrays)
            if schema.entry and not self.tensors[at].is_copied
        }
        self._default_format = torch.get_default_dtype()
        kept = {x: value for x, value in arguments.items() if x not in _OF_PLACEMENT}
        self.settings = repr(
            (
                _mapped(list(kept.values()), lambda: ..., lambda x: x),
                list(kept),
                self._default_format,
            )
        )

    def finish(self, returned: Any, place: int = 0) -> "TorchCall":
        """`place` is its own among the lists of a call over lists."""
        is_listwise = self.schema.entry and self.schema.entry.is_listwise
        returned = returned[place : place + 1] if is_listwise and returned else returned
        given = [] if returned is None else list(flattened(returned))
        names = self.schema.returns if len(self.schema.returns) == len(given) else [""] * len(given)
        named = [
            (name or f"result{f' {at + 1}' * (len(given) > 1)}", x)
            for at, (name, x) in enumerate(zip(names, given, strict=True))
        ]
        written = [
            (name, x.tensor)
            for name, x in zip(self.operand_names, self.tensors, strict=True)
            if x.is_written
        ]
        named += [(name, x) for name, x in written if not any(x is each for each in given)]
        self.results = [
            Result(name, _array_of_result(x), any(x is each for _, each in written))
            for name, x in named
        ]
        self.made = [x for _, x in named if isinstance(x, torch.Tensor)]
        devices = (x.device for x in (*(each.tensor for each in self.tensors), *self.made))
        self.device = next((x for x in devices if x.type != "cpu"), None)
        self.backend = f"torch:{self.device}" if self.device else "torch"
        now = {
            at: array_of(self.tensors[at].tensor) if self.device else self.operands[at]
            for at in self._checksums
        }
        self.changed = [
            self.operand_names[at] for at, x in now.items() if checksum(x) != self._checksums[at]
        ]
        return self

    def formula(self, scene: Scene, operands: Sequence[Value]) -> object:
        schema, rest = self.schema, iter(operands)
        if not schema.entry:
            raise NoFormula("")
        scene.dtype = format_of(self._default_format)
        pairs = zip(operands, self.tensors, strict=True)
        scene.scalars = {
            x.name for x, own in pairs if isinstance(x, Term) and self.device and own.tensor.is_cpu
        }

        def converted(value: Any) -> Any:
            if isinstance(value, complex):
                raise NoFormula("a complex number")
            return format_of(value) if isinstance(value, torch.dtype) else value

        given = {
            x: _mapped(value, lambda: next(rest), converted) for x, value in self.arguments.items()
        }
        if given.get("storage_offset") is not None:
            given["storage_offset"] -= self.tensors[0].tensor.storage_offset()
        if type(given.get("other")) is int and self.operands[0].dtype not in FORMAT_OF:
            # Beside narrow integers, a number wraps to their type. Only a comparison shows that.
            is_a_mask = all(x.dtype is torch.bool for x in self.made)
            given["other"] = int(
                np.asarray(given["other"]).astype(self.operands[0].dtype if is_a_mask else int)
            )
        if schema.entry.is_listwise:
            given = {
                x: (*each, None)[0] if isinstance(each, list) else each for x, each in given.items()
            }
        kept = {
            x: value
            for x, value in (schema.defaults | given).items()
            if x not in (*_OF_PLACEMENT, *schema.outs)
        }
        positional = [kept.pop(name) for name in schema.positional if name in kept]
        try:
            inspect.signature(schema.entry.row).bind(*positional, **kept)
        except TypeError:
            raise NoFormula("") from None
        return schema.entry.row(*positional, **kept)

    def tf32_switches(self) -> tuple[Collection[str], str]:
        return tf32_switches(self.tensors[0].tensor.device.type) if self.tensors else ((), "")

    def again(self, changed: Mapping[int, Array]) -> "TorchCall | None":
        def tensor(at: int, own: _Operand) -> Any:
            if at not in changed and not own.is_copied:
                return own.tensor
            array = changed.get(at, self.operands[at])
            return tensor_of(copy_of(array) if own.is_written else array, own.tensor.device)

        tensors = (tensor(at, own) for at, own in enumerate(self.tensors))
        arguments = {
            x: _mapped(value, lambda: next(tensors), lambda x: x)
            for x, value in self.arguments.items()
        }
        other = TorchCall(self.schema, arguments, written_storages(self.schema, arguments))
        try:
            return other.finish(self.schema.called(arguments))
        except (RuntimeError, ValueError, IndexError):
            return None


def _array_of_result(value: Any) -> Array | None:
    if isinstance(value, torch.Tensor):
        require_readable(value)
        return array_of(value)
    return np.asarray(value) if isinstance(value, bool | int | float) else None
