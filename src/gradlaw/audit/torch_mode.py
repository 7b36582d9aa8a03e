"""The dispatch mode. It calls each op as it would have been called, and hands the call on."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

import torch
from torch.utils import _python_dispatch as dispatch

from gradlaw.audit.calls import BACKWARD, OPTIMIZER, Site
from gradlaw.audit.job import Audit
from gradlaw.audit.outcome import NO_VALUES, Record
from gradlaw.audit.torch_calls import TorchCall, schema_of, tensors_in, written_storages
from gradlaw.audit.torch_sites import Sites
from gradlaw.formulas.scene import NoFormula
from gradlaw.spec.verdicts import Verdict

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_OWN_KERNELS = ("CPU", "CUDA", "MPS", "CompositeExplicitAutograd")

_EAGER = (
    "An audit switches torch.compile off, so eager kernels are judged in its place. To check"
    " compiled code, use check_function(torch.compile(f), reference=f, args=...)."
)


def _is_composite(func: Any) -> bool:
    """Under inference mode such an op arrives whole. It has no kernel, and only calls others."""
    keys = (getattr(torch._C.DispatchKey, name) for name in _OWN_KERNELS)
    has_kernel = func.has_kernel_for_dispatch_key
    name = func.name()
    is_known = torch._C._dispatch_has_kernel(name)
    return (
        is_known
        and torch._C._dispatch_has_kernel_for_dispatch_key(name, _COMPOSITE)
        and not any(map(has_kernel, keys))
    )


class _Mode(dispatch.TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, audit: Audit, sites: Sites) -> None:
        super().__init__()
        self.audit, self.sites = audit, sites
        self._process, self._lock = os.getpid(), threading.RLock()
        self._composites: dict[Any, bool] = {}

    def __torch_dispatch__(
        self, func: Any, types: Sequence[type], args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        # A data loader's forked workers inherit the mode.
        if self.audit.is_over or os.getpid() != self._process:
            return func(*args, **kwargs)
        if any(each.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for each in types):  # type: ignore[attr-defined]
            return NotImplemented  # the subclass goes first, and its own calls come back here
        if (
            isinstance(func, torch._ops.OpOverload)
            and not dispatch._get_current_dispatch_mode_stack()
        ):
            if func not in self._composites:
                self._composites[func] = _is_composite(func)
            if self._composites[func]:
                with self:
                    return func._op_dk(_COMPOSITE, *args, **kwargs)
        with self._lock:
            return self._audited(func, args, kwargs)

    def _audited(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        audit, tensors = self.audit, list(tensors_in([args, *kwargs.values()]))
        site = self.sites.site(tensors)
        try:
            if not isinstance(func, torch._ops.OpOverload):
                raise NoFormula("an op of a higher order")
            has_values = not any(x.is_meta for x in tensors) and str(kwargs.get("device")) != "meta"
            parts = self._prepared(func, args, kwargs, site) if has_values else {}
        except NoFormula as error:
            returned = func(*args, **kwargs)
            self._note(func, site, Verdict.UNSUPPORTED, str(error))
            return returned
        returned = func(*args, **kwargs)
        try:
            finished = [(own, call.finish(returned, at)) for at, (own, call) in parts.items()]
        except NoFormula as error:
            self._note(func, site, Verdict.UNSUPPORTED, str(error))
            return returned
        if site.phase == OPTIMIZER:
            for own, call in finished:
                self.sites.inherit(
                    call.made, next(tensors_in([*call.arguments.values()]), None), own
                )
            if not finished and tensors and torch.is_tensor(returned):
                self.sites.inherit([returned], tensors[0], site)
        if any(
            call.operands or any(x.array is not None for x in call.results) for _, call in finished
        ):
            audit.judge(str(func), finished)
        elif finished or not has_values:
            self._note(func, site, Verdict.ALLOWED, NO_VALUES)
        else:
            audit.outcome.left_out += 1
        return returned

    def _note(self, func: Any, site: Site, verdict: Verdict, reason: str) -> None:
        if self.audit.wants(site):
            self.audit.note(Record(str(func), site, None, verdict, reason))
        else:
            self.audit.outcome.left_out += 1

    def _prepared(
        self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any], site: Site
    ) -> dict[int, tuple[Site, TorchCall]]:
        """The parts of the call that are wanted, by their places."""
        schema = schema_of(func)
        arguments = schema.bound(args, kwargs)
        parts = schema.parts(arguments)
        sites = (
            [self.sites.site(tensors_in([*x.values()])) for x in parts]
            if len(parts) > 1
            else [site]
        )
        wanted = [
            (at, *each)
            for at, each in enumerate(zip(sites, parts, strict=False))
            if self.audit.wants(each[0])
        ]
        written = written_storages(schema, arguments) if wanted else set()
        calls = {at: (own, TorchCall(schema, part, written)) for at, own, part in wanted}
        if self.audit.request.invariance:
            for _, call in calls.values():
                is_product = call.op.startswith("aten.mm") and call.operands[0].ndim == 2
                has_weight = any(self.sites.parameter_at(x.tensor) for x in call.tensors)
                call.has_batch_rows = site.phase != OPTIMIZER and not (
                    site.phase == BACKWARD and is_product and not has_weight
                )
        return calls


@contextmanager
def _aside() -> Iterator[Callable[[Callable[[], Any]], Any]]:
    """Work in a thread of its own meets none of the run's autocast, hooks or gradient modes."""

    def beneath(modes: list[Any], work: Callable[[], Any]) -> Any:
        for mode in modes:
            dispatch._push_mode(mode)
        try:
            # A device's own thread may be the one that waits for this work.
            with torch.autograd.set_multithreading_enabled(False):
                return work()
        finally:
            for _ in modes:
                dispatch._pop_mode()

    def run(work: Callable[[], Any]) -> Any:
        modes = dispatch._get_current_dispatch_mode_stack()
        return thread.submit(copy_context().run, beneath, modes, work).result()

    with ThreadPoolExecutor(1) as thread:
        # OpenMP's threads spin after each op, all the while that it is judged. With a second team
        # there are more threads than cores, and then they sleep.
        thread.submit(lambda: torch.ones(2**17, device="cpu")).result()
        yield run


@contextmanager
def auditing_torch(audit: Audit) -> Iterator[None]:
    audit.outcome.subject = f"torch {torch.__version__}"
    audit.outcome.notes.append(_EAGER)
    sites = Sites()
    eagerly = torch.compiler.set_stance("force_eager")
    with eagerly, _aside() as audit.aside, sites.following(), _Mode(audit, sites):
        yield
