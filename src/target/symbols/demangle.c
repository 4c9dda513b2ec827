#include "target/symbols/demangle.h"

#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

typedef int demangler(const char *name, int options, demangle_callbackref emit, void *context);

struct sink {
    char *next;
    size_t room;
    jmp_buf full;
};

/* Back-references let a short name expand for ever, so a full buffer ends the demangler. */
static void append(const char *text, size_t length, void *context)
{
    struct sink *sink = context;
    size_t taken = MIN(length, sink->room);

    sink->next = mempcpy(sink->next, text, taken);
    *sink->next = '\0';
    sink->room -= taken;
    if (taken < length)
        longjmp(sink->full, 1);
}

static bool run(demangler *scheme, const char *name, struct sink sink)
{
    *sink.next = '\0';
    if (setjmp(sink.full))
        return true;
    return scheme(name, DMGL_NO_OPTS, append, &sink);
}

void demangle(const char *name, char *out, size_t size)
{
    struct sink sink = {.next = out, .room = size - 1};

    /* Rust goes first, because its older scheme is also valid C++. */
    if (!run(rust_demangle_callback, name, sink) && !run(cplus_demangle_v3_callback, name, sink))
        snprintf(out, size, "%s", name);
}
