"""The arguments of `sweep`."""


def sweep() -> None:
    raise NotImplementedError
