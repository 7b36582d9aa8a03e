"""What a mask, an index or `causal` hides never reaches the value."""

from math import inf, nan

import numpy as np

from gradlaw.engine.autodiff import vjp
from gradlaw.engine.tensor import Tensor, loaded
from gradlaw.fast.arrays import Array, as_float64, finish, to_array, to_words
from gradlaw.fast.kernels import FAST
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.search.law import a_few, law
from gradlaw.laws.search.trial import Excused, Trial
from gradlaw.spec import ops
from gradlaw.spec.cases import Outputs
from gradlaw.spec.declaration import OPS, Op
from gradlaw.spec.families import MOVES, having
from gradlaw.spec.formats import boolean, float32
from gradlaw.spec.ops.masks import Triangle
from gradlaw.spec.shapes import Shape
from gradlaw.spec.words import Words

_IGNORED = -100


def _numbers(trial: Trial, shape: Shape, palette: palettes.Palette) -> Array:
    words = palettes.draw_words(trial.values, palette, trial.dtype, shape, 0)
    return np.array(as_float64(to_array(words)))


def _given(trial: Trial, numbers: Array, letter: str = "x") -> Term:
    return trial.given(to_words(finish(np.array(numbers), trial.dtype)), letter)


def _unread(op: Op, operands: list[Words], position: int) -> Array:
    """Which elements of an operand are copied to no place in the result."""
    tensors = [loaded(words, FAST) for words in operands]

    def moved(x: Tensor) -> Tensor:
        return op(*tensors[:position], x, *tensors[position + 1 :])

    y, pullback = vjp(moved, tensors[position])
    return np.asarray(pullback(np.ones(y.shape, y.numpy().dtype))[0].numpy() == 0)


@law(
    "mask.hides",
    ops=[op for op in reversed(MOVES) if OPS[op].has_roles] + list(having(Triangle)),
    clauses=["op.where", "shape.index"],
    formats=palettes.ROOMY,
    pins=a_few,
    effort=0.3,
)
def what_is_not_chosen_is_not_read(trial: Trial) -> None:
    """The branch that a mask does not choose never reaches the value, and nor does a slice that no
    index names: a NaN or an infinity there changes no word."""
    valid = trial.call()
    clean = [trial.operand(valid, at, palettes.integers) for at in range(len(valid.operands))]
    inputs = [trial.inputs[x.name] for x in clean if isinstance(x, Term)]
    spoiled = list(clean)
    for position, words in enumerate(inputs):
        if words.dtype.is_float:
            poison = np.resize([nan, inf, -inf], words.shape)
            unread = _unread(valid.op, inputs, position)
            spoiled[position] = _given(trial, np.where(unread, poison, as_float64(to_array(words))))
    trial.same(trial.step(valid.op, spoiled), trial.step(valid.op, clean))


@law(
    "cross_entropy.ignores",
    ops=["cross_entropy"],
    clauses=["op.cross_entropy"],
    formats=[float32],
    pins=a_few,
    effort=0.2,
)
def an_ignored_row_does_not_count(trial: Trial) -> None:
    """The loss is that of the rows that count, alone: any other row may even hold NaN."""
    rows, classes = trial.draw.integer(2, 5), trial.draw.integer(1, 5)
    counts = np.array(trial.draw.shuffled([row % 2 == 0 for row in range(rows)]))
    targets = np.array([trial.draw.integer(0, classes - 1) for _ in range(rows)])
    logits = _numbers(trial, (rows, classes), palettes.ordinary)
    spoiled = np.where(counts[:, None], logits, trial.values.choice((nan, -inf, 1)))
    marked = np.where(counts, targets, _IGNORED).tolist()
    trial.same(
        ops.cross_entropy(_given(trial, spoiled), marked, ignore_index=_IGNORED),
        ops.cross_entropy(_given(trial, logits[counts]), targets[counts].tolist()),
    )


def _as_answered(trial: Trial, term: Term) -> Array:
    """The backend's own values, for a claim that holds however it rounds."""
    reply = trial.heard.reply if trial.heard else None
    if not isinstance(reply, Outputs) or term.name not in reply.values:
        raise Excused
    return as_float64(to_array(reply.values[term.name]))


def _claim_unseen(
    trial: Trial, seen: Array, watchers: int, queries: int, mask: Term | None
) -> None:
    """The first `watchers` queries see no key but those of `seen`, and the others are loud.

    A kernel may round differently from call to call, so two columns of v are chosen to tell on any
    backend: what a watcher sees of the first is all zeros, and of the second all ones.
    """
    lead, depth = (1, trial.draw.integer(1, 2)), trial.draw.choice((4, 3, 8))
    q = _numbers(trial, (*lead, queries, depth), palettes.positive)
    k, v = (_numbers(trial, (*lead, len(seen), depth), palettes.ordinary) for _ in "kv")
    g = _numbers(trial, q.shape, palettes.integers)
    q[:, :, watchers:] = g[:, :, watchers:] = 0  # so that no other query has huge scores
    v[..., :2] = 0, 1
    k[:, :, ~seen] = v[:, :, ~seen] = 2.0 ** min(trial.dtype.max_exponent // 2, 63)

    operands = [_given(trial, x, letter) for x, letter in zip((q, k, v), "qkv", strict=True)]
    y = ops.attention(*operands, mask=mask, causal=mask is None)
    cotangent = _given(trial, g, "g")
    gradients = [trial.grad(y, cotangent, x) for x in operands[1:] if trial.lists("grad")]
    visible = (q[:, :, :watchers], k[:, :, seen], v[:, :, seen])
    alone = ops.attention(*(_given(trial, x) for x in visible), causal=mask is None)
    trial.conforms()

    watched = _as_answered(trial, y)[:, :, :watchers]
    trial.holds(not watched[..., 0].any(), "A hidden row of v reaches the result.")
    is_whole = (watched[..., 1] >= 0.5) & (watched[..., 1] <= 2)
    trial.holds(bool(is_whole.all()), "A hidden key takes weight from those that are seen.")
    for gradient in gradients:
        leaks = _as_answered(trial, gradient)[:, :, ~seen].any()
        trial.holds(not leaks, "A hidden key gets a gradient.")
    trial.same(alone, to_words(to_array(trial.words(y))[:, :, :watchers]))


def _length(trial: Trial) -> int:
    """Fused kernels mask whole tiles in one way, and the tile on the diagonal in another."""
    lengths = (3, 2, 5, 9, 17, 33, 70, 130)
    return trial.draw.choice([n for n in lengths if n <= trial.setting.budget.longest])


@law(
    "attention.causal",
    ops=["attention"],
    clauses=["op.attention"],
    formats=palettes.ROOMY,
    pins=a_few,
    effort=0.3,
)
def causal_attention_does_not_see_the_future(trial: Trial) -> None:
    """The first results are those of the first queries and keys alone, whatever finite keys and
    values come later. They send those no gradient."""
    keys = _length(trial)
    queries = _length(trial) if trial.draw.one_in(3) else keys
    now = 1 + trial.draw.integer(0, 99) * min(queries, keys - 1) // 100
    _claim_unseen(trial, np.arange(keys) < now, now, queries, None)


@law(
    "attention.masked",
    ops=["attention"],
    clauses=["op.attention"],
    formats=palettes.ROOMY,
    pins=a_few,
    effort=0.3,
)
def a_masked_key_is_not_there(trial: Trial) -> None:
    """Hiding finite keys, by false or by -inf, gives the results of leaving them out. They get no
    gradient."""
    keys, queries = _length(trial), _length(trial)
    seen = np.arange(keys) <= trial.draw.integer(0, 99) * (keys - 1) // 100
    seen = np.roll(seen, trial.values.choice((0, int((~seen).sum()), 1)))  # padding at either end
    rows = np.broadcast_to(seen, (trial.draw.choice((queries, 1)), keys))
    is_bool = boolean in trial.kinds and not trial.draw.one_in(3)
    mask = trial.given(to_words(rows)) if is_bool else _given(trial, np.where(rows, 0, -inf))
    _claim_unseen(trial, seen, queries, queries, mask)
