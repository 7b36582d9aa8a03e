/* What the protocol (main.c) gives the ops (ops.c), and what it asks of them. */
#ifndef CASE_H
#define CASE_H

#include <stddef.h>

enum { MAX_RANK = 64, MAX_OPERANDS = 16 };

typedef struct {
    int rank;
    size_t extents[MAX_RANK];
} Shape;

typedef struct Tensor {
    Shape shape;
    size_t size;
    int is_bool; /* or else it is float32 */
    float *data; /* row-major; a bool is 0 or 1 */
    const char *op;
    struct Tensor *operands[2];
    struct Tensor *mask;     /* of `where` */
    struct Tensor *previous; /* the tape: the tensor that was made before this one */
    struct Tensor *total;    /* during a backward pass: the cotangent so far */
} Tensor;

typedef struct Json Json;

/* main.c */
void *allocate(size_t count, size_t size); /* zeroed, and freed when the case ends */
_Noreturn void refuse(const char *message); /* ends the case with an error reply */
const Json *field(const Json *object, const char *name);
size_t read_integer(const Json *number);
Shape read_shape(const Json *list);

/* ops.c */
extern const char *const OPS[];
void clear_tape(void);
Tensor *record(const char *op, Tensor *a, Tensor *b, Shape shape);
Tensor *step(const char *op, Tensor **args, int count, const Json *params);

#endif
