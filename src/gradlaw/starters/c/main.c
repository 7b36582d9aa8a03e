/* gradlaw's process protocol: a greeting, then one reply line for each case line.
   Standard output belongs to the protocol. Print anything else to stderr. */
#include "case.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Memory and errors: both last for one case. */

typedef union Block {
    union Block *next;
    max_align_t alignment;
} Block;

static Block *blocks;
static jmp_buf case_ended;

void *allocate(size_t count, size_t size) {
    int fits = count < (SIZE_MAX - sizeof(Block)) / size;
    Block *block = fits ? calloc(1, sizeof(Block) + count * size) : NULL;
    if (!block) refuse("out of memory");
    block->next = blocks;
    blocks = block;
    return block + 1;
}

_Noreturn void refuse(const char *message) {
    printf("{\"error\": \"Refused\", \"message\": \"%s\"}\n", message);
    longjmp(case_ended, 1);
}

/* Just enough JSON to read what gradlaw sends. */

struct Json {
    const char *name;   /* of a field */
    const char *text;   /* of a number, or of a string with its escapes left as they are */
    Json *first, *next; /* a list's items, or an object's fields */
    Tensor *tensor;     /* what an input or a step has defined */
};

static const char *rest;

static int take(char mark) {
    rest += strspn(rest, " \t\r\n");
    if (*rest != mark) return 0;
    rest++;
    return 1;
}

static Json *parse(void) {
    Json *value = allocate(1, sizeof *value);
    value->name = value->text = "";
    char end = take('[') ? ']' : take('{') ? '}' : 0;
    if (end) {
        for (Json **last = &value->first; !take(end); last = &(*last)->next, take(',')) {
            const char *name = end == '}' ? parse()->text : "";
            take(':');
            *last = parse();
            (*last)->name = name;
        }
        return value;
    }
    int quoted = take('"');
    size_t length = quoted ? 0 : strcspn(rest, ",]} ");
    while (quoted && rest[length] && rest[length] != '"')
        length += rest[length] == '\\' && rest[length + 1] ? 2 : 1;
    if (!rest[length] || !(quoted || length)) refuse("the line is not JSON");
    value->text = memcpy(allocate(length + 1, 1), rest, length);
    rest += length + quoted;
    return value;
}

static Json *find(const Json *object, const char *name) {
    Json *found = object ? object->first : NULL;
    while (found && strcmp(found->name, name)) found = found->next;
    return found;
}

const Json *field(const Json *object, const char *name) {
    const Json *found = find(object, name);
    if (!found) refuse("a field is missing");
    return found;
}

size_t read_integer(const Json *number) {
    if (number->text[0] < '0' || number->text[0] > '9') refuse("expected a size");
    return strtoull(number->text, NULL, 10);
}

Shape read_shape(const Json *list) {
    Shape shape = {0};
    for (const Json *extent = list->first; extent; extent = extent->next) {
        if (shape.rank == MAX_RANK) refuse("too many axes");
        shape.extents[shape.rank++] = read_integer(extent);
    }
    return shape;
}

/* Cases. */

static Tensor *read_tensor(const Json *fields) {
    Tensor *x = record("input", NULL, NULL, read_shape(field(fields, "shape")));
    x->is_bool = !strcmp(field(fields, "dtype")->text, "bool");
    const Json *word = field(fields, "data")->first;
    for (size_t i = 0; i < x->size; i++, word = word->next) {
        if (!word) refuse("too few elements");
        uint32_t bits = (uint32_t)strtoul(word->text, NULL, 16);
        if (x->is_bool) x->data[i] = !strcmp(word->text, "true");
        else memcpy(&x->data[i], &bits, sizeof bits);
    }
    return x;
}

static Tensor *read_literal(const Json *word, int is_bool) {
    uint64_t bits = strtoull(word->text, NULL, 16);
    double number;
    memcpy(&number, &bits, sizeof number);
    Tensor *x = record("input", NULL, NULL, (Shape){0});
    x->is_bool = is_bool;
    x->data[0] = (float)number;
    return x;
}

static Tensor *named(const Json *document, const char *name) {
    const Json *found = find(field(document, "inputs"), name);
    if (!found) found = find(field(document, "steps"), name);
    if (!found || !found->tensor) refuse("unknown name");
    return found->tensor;
}

static void write_tensor(const Tensor *x) {
    printf("{\"dtype\": \"%s\", \"shape\": [", x->is_bool ? "bool" : "float32");
    for (int axis = 0; axis < x->shape.rank; axis++)
        printf("%s%zu", axis ? ", " : "", x->shape.extents[axis]);
    printf("], \"data\": [");
    for (size_t i = 0; i < x->size; i++) {
        uint32_t bits;
        memcpy(&bits, &x->data[i], sizeof bits);
        if (x->is_bool) printf("%s%s", i ? ", " : "", bits ? "true" : "false");
        else printf("%s\"0x%08" PRIx32 "\"", i ? ", " : "", bits);
    }
    printf("]}");
}

static void answer(const Json *document) {
    for (Json *input = field(document, "inputs")->first; input; input = input->next)
        input->tensor = read_tensor(input);
    for (Json *each = field(document, "steps")->first; each; each = each->next) {
        Tensor *args[MAX_OPERANDS] = {0};
        const Json *first = field(each, "args")->first;
        int count = 0, is_bool = 0; /* a literal takes the dtype of the last tensor */
        for (const Json *arg = first; arg; arg = arg->next)
            if (!find(arg, "literal")) is_bool = named(document, arg->text)->is_bool;
        for (const Json *arg = first; arg; arg = arg->next) {
            if (count == MAX_OPERANDS) refuse("too many operands");
            const Json *literal = find(arg, "literal");
            args[count++] = literal ? read_literal(literal, is_bool) : named(document, arg->text);
        }
        each->tensor = step(field(each, "op")->text, args, count, find(each, "params"));
        each->name = field(each, "out")->text;
    }
    Json *outputs = field(document, "outputs")->first;
    for (Json *output = outputs; output; output = output->next)
        output->tensor = named(document, output->text); /* a refusal must come before any print */
    printf("{\"outputs\": {");
    for (const Json *output = outputs; output; output = output->next) {
        printf("%s\"%s\": ", output == outputs ? "" : ", ", output->text);
        write_tensor(output->tensor);
    }
    printf("}}\n");
}

/* The next line, or NULL at the end of the input. */
static const char *read_line(void) {
    static char *line;
    static size_t capacity;
    for (size_t length = 0;; length++) {
        if (length == capacity && !(line = realloc(line, capacity = 2 * capacity + 4096))) abort();
        int c = getchar();
        if (c == EOF) return NULL;
        line[length] = c == '\n' ? '\0' : (char)c;
        if (c == '\n') return line;
    }
}

int main(void) {
    printf("{\"gradlaw\": 1, \"name\": \"c-starter\", \"dtypes\": [\"float32\", \"bool\"], ");
    printf("\"ops\": [");
    for (int i = 0; OPS[i]; i++) printf("%s\"%s\"", i ? ", " : "", OPS[i]);
    printf("]}\n");
    while (fflush(stdout) == 0 && (rest = read_line())) {
        if (!setjmp(case_ended)) answer(parse());
        clear_tape();
        while (blocks) {
            Block *next = blocks->next;
            free(blocks);
            blocks = next;
        }
    }
    return 0;
}
