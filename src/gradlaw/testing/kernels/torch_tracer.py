"""Traces a torch function into our ops, by the audit's table. It runs on the CPU."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from gradlaw.audit.claims import as_given, flattened, in_a_format
from gradlaw.audit.torch_calls import TorchCall, schema_of
from gradlaw.audit.torch_tensors import array_of, require_readable
from gradlaw.fast.arrays import Array
from gradlaw.formulas.scene import NoFormula, Open
from gradlaw.formulas.terms import leaf, shaped
from gradlaw.laws.generators.sketch import Term
from gradlaw.spec import ops
from gradlaw.spec.errors import Refusal
from gradlaw.spec.values import Value
from gradlaw.testing.kernels.torch_memory import eagerly, tensor_of
from gradlaw.testing.kernels.traces import Trace, WholeScene, results_of

# Each write through a view makes a new value of the whole tensor, and all are kept.
_MOST_REWRITTEN = 2**26


class _Known(NamedTuple):
    tensor: Any
    """It is kept, so that its id and its storage's address are not given to another."""
    value: Value | None
    writes: int
    """How many of the writes to its storage the value has seen."""


def _storage(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


def _places(tensor: Any) -> Array:
    """Of each element, in its storage."""
    axes = np.indices(tuple(tensor.shape), sparse=True)
    steps = (at * step for at, step in zip(axes, tensor.stride(), strict=True))
    return np.broadcast_to(sum(steps, tensor.storage_offset()), tuple(tensor.shape))


def _after_a_write(x: Value, places: Array, written: Array, new: Value) -> Value:
    if np.array_equal(places, written):
        return new
    sources = np.full(max(places.max(initial=0), written.max(initial=0)) + 1, -1)
    sources[written.ravel()] = np.arange(written.size)
    if not (is_new := np.asarray(sources[places] >= 0)).any():
        return x
    taken = ops.take(shaped(new, (-1,)), leaf(np.maximum(sources[places], 0)), axis=0)
    return taken if is_new.all() else ops.where(leaf(is_new), taken, x)


class _Tracing(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, scene: WholeScene, tensors: Sequence[Any]) -> None:
        super().__init__()
        self.scene, self.wants_gradients = scene, any(x.requires_grad for x in tensors)
        self.known = {id(x): _Known(x, y, 0) for x, y in zip(tensors, scene.operands, strict=True)}
        self.writes: dict[int, list[tuple[Array, Value]]] = {}
        self.gives_numbers, self.rewritten = False, 0
        self.as_autograd_knows: dict[int, Value] = {}
        """The tracked tensors that were written to unseen, as they were before."""

    def value_of(self, tensor: Any) -> Value:
        """A view shows what was later written through another."""
        writes = self.writes.get(_storage(tensor), [])
        if id(tensor) not in self.known:
            require_readable(tensor)
            captured = self.scene.operand_of(in_a_format(array_of(tensor).copy()), "c")
            self.known[id(tensor)] = _Known(tensor, captured, len(writes))
        _, value, seen = self.known[id(tensor)]
        if value is None:
            raise NoFormula("it reads a result that a kernel keeps for its own backward pass")
        for places, new in writes[seen:]:
            self.rewritten += tensor.numel()
            if self.rewritten > _MOST_REWRITTEN:
                raise NoFormula("it fills a large tensor slice by slice; give shorter examples")
            value = _after_a_write(value, _places(tensor), places, new)
        self.known[id(tensor)] = _Known(tensor, value, len(writes))
        if self.wants_gradients and isinstance(
            tensor.grad_fn, torch.autograd.function.BackwardCFunction
        ):
            raise NoFormula(f"{type(tensor.grad_fn).__name__} is a gradient of its own making")
        return value

    def followed(self, tensor: Any) -> Value:
        """A write under `no_grad`, as in `cosine_similarity`, leaves the gradient as it was."""
        value = self.value_of(tensor)
        if (earlier := self.as_autograd_knows.pop(id(tensor), None)) is not None:
            value = ops.detach(value) + (earlier - ops.detach(earlier))
            self.known[id(tensor)] = self.known[id(tensor)]._replace(value=value)
        return value

    def _before_an_unseen_write(self, storages: Collection[int]) -> None:
        for tensor, value, _ in list(self.known.values()):
            if tensor.requires_grad and value is not None and _storage(tensor) in storages:
                self.as_autograd_knows.setdefault(id(tensor), self.value_of(tensor))

    def _operand(self, tensor: Any, *, is_a_view: bool) -> Value:
        is_followed = is_a_view or (tensor.requires_grad and torch.is_grad_enabled())
        value = self.followed(tensor) if is_followed else self.value_of(tensor)
        is_cut = self.wants_gradients and value.dtype.is_float and not is_followed
        return ops.detach(value) if is_cut else value

    def __torch_dispatch__(
        self, func: Any, types: Sequence[type], args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = tree_map_only(
            torch.Tensor, lambda x: x if x.is_cpu else x.cpu(), (args, kwargs or {})
        )
        kwargs |= {"device": "cpu"} if "device" in kwargs else {}
        schema = schema_of(func)
        if not schema.entry:
            raise NoFormula(f"{func} has no formula")
        if func is torch.ops.aten.as_strided.default and not args[0].is_contiguous():
            raise NoFormula(f"{func} of a tensor that is not contiguous")
        calls = [
            TorchCall(schema, part, set()) for part in schema.parts(schema.bound(args, kwargs))
        ]
        operands = [
            [self._operand(x.tensor, is_a_view=func.is_view) for x in call.tensors]
            for call in calls
        ]
        given = [x for call in calls for x in call.tensors]
        is_seen = torch.is_grad_enabled() and any(x.tensor.requires_grad for x in given)
        if not is_seen and (written := {_storage(x.tensor) for x in given if x.is_written}):
            self._before_an_unseen_write(written)
        returned = func(*args, **kwargs)
        self.gives_numbers |= isinstance(returned, bool | int | float)
        for at, (call, own) in enumerate(zip(calls, operands, strict=True)):
            try:
                self._note(call.finish(returned, at), own)
            except (NoFormula, Refusal) as error:
                raise NoFormula(
                    f"{func} has no formula{f' for this call: {error}' * bool(str(error))}"
                ) from None
        return returned

    def _note(self, call: TorchCall, operands: Sequence[Value]) -> None:
        said, made = list(flattened(call.formula(self.scene, operands))), iter(call.made)
        is_a_number = len(call.made) < sum(x.array is not None for x in call.results)
        for at, result in enumerate(() if is_a_number else call.results):
            if result.array is None:
                continue
            tensor, each = next(made), (*said, None)[min(at, len(said))]
            value = each.value if isinstance(each, Open) else each
            value = None if value is None else as_given(self.scene, at, value, result)
            writes = self.writes.setdefault(_storage(tensor), [])
            if result.is_written and value is not None:
                writes.append((_places(tensor), value))
            self.known[id(tensor)] = _Known(tensor, value, len(writes))


def traced(
    called: Callable[[Sequence[Any]], Any], arrays: Sequence[Array], have_gradients: Sequence[bool]
) -> Trace:
    scene = WholeScene([in_a_format(x) for x in arrays])
    with torch.inference_mode(False), torch.enable_grad(), eagerly(), scene.entered():
        # A clone is no leaf, so it may be changed in place.
        pairs = zip(arrays, have_gradients, strict=True)
        tensors = [tensor_of(x).requires_grad_(is_wanted).clone() for x, is_wanted in pairs]
        with _Tracing(scene, tensors) as mode:
            returned = results_of(called(tensors))
        written = [at for at, x in enumerate(tensors) if mode.writes.get(_storage(x))]
        afterwards = [mode.value_of(tensors[at]) for at in written]
        results = [*map(mode.followed, returned.values()), *afterwards]
        constant = [name for name, x in returned.items() if not x.requires_grad]
        program = scene.whole(cast("list[Term]", results))
    return Trace(program, list(returned), written, constant, scene.has_peeked or mode.gives_numbers)
