/* The ops and their gradients. To add an op, fill in the three places marked ADD. */
#include "case.h"

#include <string.h>

/* ADD 1: the op's name. gradlaw checks only what is listed. */
const char *const OPS[] = {
    "add", "sub", "mul", "neg", "broadcast_to", "sum_to_size", "less", "where", "grad", NULL,
};

static Tensor *latest;

static int is(const char *op, const char *name) { return strcmp(op, name) == 0; }

static int same(const Shape *a, const Shape *b) {
    return a->rank == b->rank && !memcmp(a->extents, b->extents, a->rank * sizeof(size_t));
}

static size_t size_of(const Shape *shape) {
    size_t size = 1;
    for (int axis = 0; axis < shape->rank; axis++) size *= shape->extents[axis];
    return size;
}

void clear_tape(void) { latest = NULL; }

/* A new tensor on the tape, of a's dtype, filled with +0.0. An operand that is lacking is NULL. */
Tensor *record(const char *op, Tensor *a, Tensor *b, Shape shape) {
    Tensor *y = allocate(1, sizeof *y);
    *y = (Tensor){.shape = shape, .op = op, .operands = {a, b}, .previous = latest};
    y->is_bool = a && a->is_bool;
    y->size = size_of(&shape);
    y->data = allocate(y->size, sizeof(float));
    return latest = y;
}

/* For each row-major position of `large`, the position in `small` that stretches to it. */
static size_t *sources(const Shape *small, const Shape *large) {
    int new_axes = large->rank - small->rank;
    if (new_axes < 0) refuse("the shapes do not broadcast");
    size_t size = size_of(large), *positions = allocate(size, sizeof(size_t));
    size_t small_stride = 1, large_stride = 1;
    for (int axis = small->rank - 1; axis >= 0; axis--) {
        size_t own = small->extents[axis], extent = large->extents[new_axes + axis];
        if (own != 1 && own != extent) refuse("the shapes do not broadcast");
        for (size_t i = 0; i < size; i++) positions[i] += i / large_stride % own * small_stride;
        small_stride *= own;
        large_stride *= extent;
    }
    return positions;
}

/* The shape that both stretch to, if there is one. `sources` refuses it if there is not. */
static Shape broadcast(Shape a, Shape b) {
    if (a.rank < b.rank) return broadcast(b, a);
    size_t *aligned = a.extents + a.rank - b.rank;
    for (int axis = 0; axis < b.rank; axis++)
        if (aligned[axis] == 1) aligned[axis] = b.extents[axis];
    return a;
}

static Tensor *floats(Tensor *x) {
    if (x->is_bool) refuse("this op takes no bool");
    return x;
}

static Tensor *copy(Tensor *x) {
    Tensor *y = record("copy", x, NULL, x->shape);
    memcpy(y->data, x->data, x->size * sizeof(float));
    return y;
}

static Tensor *neg(Tensor *x) {
    Tensor *y = record("neg", x, NULL, x->shape);
    for (size_t i = 0; i < y->size; i++) y->data[i] = -x->data[i];
    return y;
}

static Tensor *broadcast_to(Tensor *x, Shape shape) {
    size_t *from = sources(&x->shape, &shape);
    Tensor *y = record("broadcast_to", x, NULL, shape);
    for (size_t i = 0; i < y->size; i++) y->data[i] = x->data[from[i]];
    return y;
}

static Tensor *sum_to_size(Tensor *x, Shape shape) {
    if (same(&shape, &x->shape)) return copy(x); /* a sum from +0.0 would lose the sign of -0.0 */
    size_t *to = sources(&shape, &x->shape);
    Tensor *y = record("sum_to_size", x, NULL, shape);
    for (size_t i = 0; i < x->size; i++) y->data[to[i]] += x->data[i];
    return y;
}

static Tensor *binary(const char *op, Tensor *a, Tensor *b, float (*f)(float, float)) {
    if (a->is_bool != b->is_bool) refuse("the operands must have one dtype");
    Shape shape = broadcast(a->shape, b->shape);
    a = broadcast_to(a, shape);
    b = broadcast_to(b, shape);
    Tensor *y = record(op, a, b, shape);
    for (size_t i = 0; i < y->size; i++) y->data[i] = f(a->data[i], b->data[i]);
    for (size_t i = 0; y->is_bool && i < y->size; i++) y->data[i] = y->data[i] != 0;
    return y;
}

static float plus(float a, float b) { return a + b; }
static float minus(float a, float b) { return a - b; }
static float times(float a, float b) { return a * b; }
static float below(float a, float b) { return a < b; }

static Tensor *less(Tensor *a, Tensor *b) {
    Tensor *y = binary("less", a, b, below);
    y->is_bool = 1;
    return y;
}

static Tensor *where(Tensor *mask, Tensor *a, Tensor *b) {
    if (!mask->is_bool) refuse("the mask must be bool");
    if (a->is_bool != b->is_bool) refuse("the operands must have one dtype");
    Shape shape = broadcast(mask->shape, broadcast(a->shape, b->shape));
    mask = broadcast_to(mask, shape);
    a = broadcast_to(a, shape);
    b = broadcast_to(b, shape);
    Tensor *y = record("where", a, b, shape);
    y->mask = mask; /* not among the operands, since it gets no gradient */
    for (size_t i = 0; i < y->size; i++) y->data[i] = (mask->data[i] ? a : b)->data[i];
    return y;
}

/* What the cotangent `g` of `y` contributes to the operand at `position`.
   A rule is made of ops, so it is recorded too, and that gives second derivatives. */
static Tensor *backward(Tensor *y, int position, Tensor *g) {
    if (is(y->op, "add") || is(y->op, "copy")) return g;
    if (is(y->op, "sub")) return position == 0 ? g : neg(g);
    if (is(y->op, "mul")) return binary("mul", g, y->operands[1 - position], times);
    if (is(y->op, "neg")) return neg(g);
    if (is(y->op, "broadcast_to")) return sum_to_size(g, y->operands[0]->shape);
    if (is(y->op, "sum_to_size")) return broadcast_to(g, y->operands[0]->shape);
    if (is(y->op, "where")) {
        Tensor *zero = record("input", NULL, NULL, (Shape){0});
        return position == 0 ? where(y->mask, g, zero) : where(y->mask, zero, g);
    }
    /* ADD 2: the op's gradient. */
    refuse("an op has no gradient");
}

/* The vector-Jacobian product of `y` with respect to `x`. */
static Tensor *grad(Tensor *y, Tensor *cotangent, Tensor *x) {
    if (!same(&cotangent->shape, &y->shape)) refuse("the cotangent must have the result's shape");
    for (Tensor *t = latest; t; t = t->previous) t->total = NULL;
    y->total = cotangent;
    for (Tensor *t = y; t && t != x; t = t->previous) {
        for (int position = 0; t->total && position < 2 && t->operands[position]; position++) {
            Tensor *operand = t->operands[position], *share = backward(t, position, t->total);
            operand->total = operand->total ? binary("add", operand->total, share, plus) : share;
        }
    }
    /* A copy, since each name needs a place of its own on the tape. */
    return x->total ? copy(x->total) : record("input", NULL, NULL, x->shape);
}

Tensor *step(const char *op, Tensor **args, int count, const Json *params) {
    Tensor *x = args[0];
    if (count == 2 && is(op, "add")) return binary("add", x, args[1], plus);
    if (count == 2 && is(op, "sub")) return binary("sub", floats(x), args[1], minus);
    if (count == 2 && is(op, "mul")) return binary("mul", x, args[1], times);
    if (count == 1 && is(op, "neg")) return neg(floats(x));
    if (count == 1 && is(op, "broadcast_to"))
        return broadcast_to(x, read_shape(field(params, "shape")));
    if (count == 1 && is(op, "sum_to_size"))
        return sum_to_size(floats(x), read_shape(field(params, "shape")));
    if (count == 2 && is(op, "less")) return less(x, args[1]);
    if (count == 3 && is(op, "where")) return where(x, args[1], args[2]);
    if (count == 3 && is(op, "grad")) return grad(floats(x), floats(args[1]), floats(args[2]));
    /* ADD 3: what the op computes. */
    refuse("unknown op");
}
