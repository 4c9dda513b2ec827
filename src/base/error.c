#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"

void error_set(struct error *error, enum status status, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(error->message, sizeof error->message, format, args);
    va_end(args);
    error->status = status;
    error->is_absence = false;
}

void notice(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    /* Messages quote paths and names that the target chose. */
    AUTO_FREE char *safe = text_printable_message(format, args);
    va_end(args);
    fprintf(stderr, "fiberprof: %s\n", safe);
}
