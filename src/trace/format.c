#include "trace/format.h"

#include <string.h>

#define X(op, name) name,
const char *const trace_op_names[] = {TRACE_OPS(X)};
#undef X

#define X(op, name) sizeof(name) - 1,
static const size_t lengths[] = {TRACE_OPS(X)};
#undef X

enum trace_op trace_op_named(const char *name, size_t length)
{
    enum trace_op op = 0;

    while (op < TRACE_UNKNOWN &&
           (lengths[op] != length || memcmp(trace_op_names[op], name, length) != 0))
        op++;
    return op;
}
