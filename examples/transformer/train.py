"""Trains a small causal transformer to sort digits, and ends on the same weights every time.

It reads lines such as `38190=01389`, one character at a time, and learns to predict the answer.
Every number comes from gradlaw's ops or from `random.random`, whose sequence Python keeps fixed.
"""

import argparse
import hashlib
import math
import random
from collections.abc import Iterator

import numpy as np

import gradlaw as gl

ALPHABET, DIGITS = "0123456789=", 5
LENGTH = 2 * DIGITS  # a line's last character is only ever a target
WIDTH, HEADS, LAYERS = 32, 4, 2
STEPS, BATCH, HELD_OUT, RATE = 200, 32, 500, 0.01
IGNORED = -100

Weights = dict[str, gl.Tensor]


def load() -> tuple[np.ndarray, np.ndarray]:
    """Different lines, as tokens: those to train on, and those that are held out."""
    dice = random.Random(0)
    questions = dict.fromkeys(f"{int(dice.random() * 10**DIGITS):0{DIGITS}}" for _ in range(9000))
    lines = [f"{digits}={''.join(sorted(digits))}" for digits in questions]
    tokens = np.array([[ALPHABET.index(character) for character in line] for line in lines])
    return tokens[HELD_OUT:], tokens[:HELD_OUT]


def initial_weights(on: str) -> Weights:
    dice, weights = random.Random(1), {}

    def add(name: str, numbers: list[float], *shape: int) -> None:
        weights[name] = gl.reshape(gl.tensor(numbers, gl.float32, on=on), shape=shape)

    def uniform(name: str, rows: int, columns: int, reach: float) -> None:
        add(name, [(2 * dice.random() - 1) * reach for _ in range(rows * columns)], rows, columns)

    def dense(name: str, outputs: int, inputs: int) -> None:
        uniform(f"{name}.weight", outputs, inputs, 1 / math.sqrt(inputs))
        add(f"{name}.bias", [0.0] * outputs, outputs)

    def norm(name: str) -> None:
        add(f"{name}.weight", [1.0] * WIDTH, WIDTH)
        add(f"{name}.bias", [0.0] * WIDTH, WIDTH)

    uniform("tokens", len(ALPHABET), WIDTH, 1)
    uniform("positions", LENGTH, WIDTH, 1)
    for layer in range(LAYERS):
        norm(f"{layer}.before attention")
        for name in ("queries", "keys", "values", "mix"):
            dense(f"{layer}.{name}", WIDTH, WIDTH)
        norm(f"{layer}.before widening")
        dense(f"{layer}.widen", 4 * WIDTH, WIDTH)
        dense(f"{layer}.narrow", WIDTH, 4 * WIDTH)
    norm("last")
    dense("predict", len(ALPHABET), WIDTH)
    return weights


def logits(weights: Weights, tokens: np.ndarray) -> gl.Tensor:
    """From [batch, LENGTH] tokens to a score for each character that could follow each."""
    batch = len(tokens)

    def dense(name: str, x: gl.Tensor) -> gl.Tensor:
        return gl.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(name: str, x: gl.Tensor) -> gl.Tensor:
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return gl.layer_norm(x, 1e-5, weight=weight, bias=bias)

    def by_head(x: gl.Tensor) -> gl.Tensor:
        """[batch, HEADS, LENGTH, depth]: each head attends with its own part of the width."""
        return gl.permute(gl.reshape(x, (batch, LENGTH, HEADS, WIDTH // HEADS)), (0, 2, 1, 3))

    x = gl.take(weights["tokens"], tokens, axis=0) + weights["positions"]
    for layer in range(LAYERS):
        # Each position gathers from itself and those before it...
        y = norm(f"{layer}.before attention", x)
        q, k, v = (by_head(dense(f"{layer}.{name}", y)) for name in ("queries", "keys", "values"))
        y = gl.permute(gl.attention(q, k, v, causal=True), (0, 2, 1, 3))
        x = x + dense(f"{layer}.mix", gl.reshape(y, x.shape))
        # ...and then works on what it has, alone.
        y = norm(f"{layer}.before widening", x)
        x = x + dense(f"{layer}.narrow", gl.gelu(dense(f"{layer}.widen", y)))
    return dense("predict", norm("last", x))


def loss(weights: Weights, lines: np.ndarray) -> gl.Tensor:
    """Each token's target is the next one. The question is random, so only the answer counts."""
    targets = lines[:, 1:].copy()
    targets[:, :DIGITS] = IGNORED
    scores = gl.reshape(logits(weights, lines[:, :-1]), (targets.size, len(ALPHABET)))
    labels = gl.tensor(targets.ravel(), on=scores.on)
    return gl.cross_entropy(scores, targets=labels, ignore_index=IGNORED)


def train(
    lines: np.ndarray, *, steps: int = STEPS, batch: int = BATCH, on: str = "fast"
) -> Iterator[tuple[gl.Tensor, Weights]]:
    """Adam, with a rate that rises and then falls. Gives the loss and weights after each step."""
    weights, dice = initial_weights(on), random.Random(2)
    means = {name: weight * 0 for name, weight in weights.items()}
    squares = dict(means)
    for step in range(steps):
        chosen = lines[[int(dice.random() * len(lines)) for _ in range(batch)]]
        value, pullback = gl.vjp(
            lambda *each, chosen=chosen: loss(dict(zip(weights, each, strict=True)), chosen),
            *weights.values(),
        )
        rate = RATE * min((step + 1) / 30, 1, 3 * (1 - step / steps))
        for name, gradient in zip(weights, pullback(1), strict=True):
            means[name] = 0.9 * means[name] + 0.1 * gradient
            squares[name] = 0.98 * squares[name] + 0.02 * (gradient * gradient)
            weights[name] = weights[name] - rate * means[name] / (gl.sqrt(squares[name]) + 1e-8)
        yield value, dict(weights)


def count_right(weights: Weights, lines: np.ndarray) -> int:
    """A line is right if each digit of its answer has the highest score."""
    guesses = gl.argmax_along(logits(weights, lines[:, :-1]), axis=2).numpy()
    return int((guesses[:, DIGITS:] == lines[:, DIGITS + 1 :]).all(axis=1).sum())


def digest(weights: Weights) -> str:
    """SHA-256 of every word, in little-endian order."""
    arrays = (weight.numpy().astype("<f4") for weight in weights.values())
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=STEPS, help=f"{STEPS} by default")
    steps = parser.parse_args().steps
    if steps < 1:
        parser.error("--steps must be 1 or more")
    training, held_out = load()
    for step, (value, weights) in enumerate(train(training, steps=steps), 1):
        if step in (1, steps) or step % 25 == 0:
            print(f"step {step}: loss {float(value):.4f}", flush=True)
        if step == steps:
            print(f"held out: {count_right(weights, held_out)} of {HELD_OUT} lines right")
            print(f"weights: {digest(weights)}")


if __name__ == "__main__":
    main()
