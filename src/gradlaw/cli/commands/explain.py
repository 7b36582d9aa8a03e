"""The arguments of `explain`."""


def explain() -> None:
    raise NotImplementedError
