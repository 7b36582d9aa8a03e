"""Kernels put beneath an audit, in every call of an op."""

from torch.utils._python_dispatch import TorchDispatchMode


class Overriding(TorchDispatchMode):
    def __init__(self, op, kernel):
        """`kernel` is given the right kernel, and then the op's arguments."""
        super().__init__()
        self.op, self.kernel = op, kernel

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if str(func) == self.op:
            return self.kernel(func, *args, **kwargs or {})
        return func(*args, **kwargs or {})


def verdicts(audit, op=None):
    results = audit.to_json()["results"]
    return [x["verdict"] for x in results if op in (None, x["op"])]
