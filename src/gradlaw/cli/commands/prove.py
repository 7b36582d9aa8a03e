"""The arguments of `prove`."""


def prove() -> None:
    raise NotImplementedError
