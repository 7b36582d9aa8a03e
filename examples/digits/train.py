"""Trains a small convnet on the 8 by 8 digits of scikit-learn, to the same weights every time.

Every number comes from gradlaw's ops or from `random.random`, whose sequence Python keeps fixed.
numpy only carries the images.
"""

import argparse
import hashlib
import math
import random
from collections.abc import Iterator

import numpy as np

import gradlaw as gl

EPOCHS, BATCH, HELD_OUT = 8, 32, 360
RATE, MOMENTUM = 0.05, 0.9
FILTERS, CLASSES = 12, 10
FEATURES = FILTERS * 4 * 4

Weights = list[gl.Tensor]
Examples = tuple[np.ndarray, np.ndarray]
"""Images of shape [count, 1, 8, 8], and their labels."""


def shuffled(count: int, dice: random.Random) -> list[int]:
    """`random.shuffle` may change between versions of Python."""
    return sorted(range(count), key=lambda _: dice.random())


def load() -> tuple[Examples, Examples]:
    """The examples to train on, and those that are held out."""
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        raise SystemExit("the digits come with scikit-learn: pip install scikit-learn") from None
    digits = load_digits()
    images = digits.images[:, None].astype(np.float32) / 16  # exact: the pixels are 0 to 16
    order = shuffled(len(images), random.Random(0))
    training, held_out = order[HELD_OUT:], order[:HELD_OUT]
    return (images[training], digits.target[training]), (images[held_out], digits.target[held_out])


def initial_weights(on: str) -> Weights:
    dice = random.Random(1)

    def uniform(shape: tuple[int, ...], inputs: int) -> gl.Tensor:
        numbers = [2 * dice.random() - 1 for _ in range(math.prod(shape))]
        scale = gl.sqrt(6 / gl.tensor(inputs, gl.float32, on=on))
        return gl.reshape(gl.tensor(numbers, gl.float32, on=on), shape=shape) * scale

    def zeros(*shape: int) -> gl.Tensor:
        return gl.tensor(np.zeros(shape, np.float32), on=on)

    filters, dense = uniform((FILTERS, 1, 3, 3), 9), uniform((FEATURES, CLASSES), FEATURES)
    return [filters, zeros(FILTERS, 1, 1), dense, zeros(CLASSES)]


def logits(weights: Weights, images: np.ndarray) -> gl.Tensor:
    filters, filter_bias, dense, dense_bias = weights
    x = gl.conv2d(gl.tensor(images, on=filters.on), filters, padding=1) + filter_bias
    x = gl.max_pool(gl.relu(x), size=2, stride=2)
    return gl.reshape(x, shape=(len(images), FEATURES)) @ dense + dense_bias


def loss_and_gradients(weights: Weights, batch: Examples) -> tuple[gl.Tensor, Weights]:
    images, labels = batch
    loss, pullback = gl.vjp(
        lambda *each: gl.cross_entropy(logits(list(each), images), targets=labels), *weights
    )
    return loss, list(pullback(1))


def train(
    examples: Examples, *, epochs: int = EPOCHS, batch: int = BATCH, on: str = "fast"
) -> Iterator[tuple[int, gl.Tensor, Weights]]:
    """Gradient descent with momentum. Gives the epoch, the loss and the weights after each step."""
    images, labels = examples
    weights, dice = initial_weights(on), random.Random(2)
    velocities = [weight * 0 for weight in weights]
    for epoch in range(1, epochs + 1):
        rate = RATE if epoch <= epochs - 2 else RATE / 4
        order = shuffled(len(images), dice)
        for start in range(0, len(order), batch):
            chosen = order[start : start + batch]
            loss, gradients = loss_and_gradients(weights, (images[chosen], labels[chosen]))
            velocities = [MOMENTUM * v + g for v, g in zip(velocities, gradients, strict=True)]
            weights = [w - rate * v for w, v in zip(weights, velocities, strict=True)]
            yield epoch, loss, weights


def count_right(weights: Weights, examples: Examples) -> int:
    images, labels = examples
    return int((logits(weights, images).numpy().argmax(axis=1) == labels).sum())


def digest(weights: Weights) -> str:
    """SHA-256 of every word, in little-endian order."""
    words = (word.to_bytes(4, "little") for weight in weights for word in weight.words)
    return hashlib.sha256(b"".join(words)).hexdigest()


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    training, held_out = load()
    latest = {epoch: (loss, weights) for epoch, loss, weights in train(training)}
    for epoch, (loss, _) in latest.items():
        print(f"epoch {epoch}: loss {float(loss):.4f} on its last batch")
    _, weights = latest[EPOCHS]
    right = count_right(weights, held_out)
    print(f"held out: {right} of {HELD_OUT} right, {right / HELD_OUT:.1%}")
    print(f"weights: {digest(weights)}")


if __name__ == "__main__":
    main()
