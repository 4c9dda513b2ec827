#include "trace/format.h"

#include <string.h>

static const struct {
    const char *name;
    size_t length;
} ops[] = {
#define X(op, name) [op] = {name, sizeof(name) - 1},
    TRACE_OPS(X)
#undef X
};

const char *trace_op_name(enum trace_op op)
{
    return ops[op].name;
}

enum trace_op trace_op_named(const char *name, size_t length)
{
    enum trace_op op = 0;

    while (op < TRACE_UNKNOWN &&
           (ops[op].length != length || memcmp(ops[op].name, name, length) != 0))
        op++;
    return op;
}
