#include "base/verbose.h"

#include <stdarg.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"

static int64_t start_ns;

void verbose_begin(void)
{
    start_ns = now_ns();
}

bool verbose_is_on(void)
{
    return start_ns;
}

void verbose(const char *format, ...)
{
    va_list args;

    if (!start_ns)
        return;
    va_start(args, format);
    AUTO_FREE char *text = text_printable_message(format, args);
    va_end(args);
    notice("[%6.1f ms] %s", (double)(now_ns() - start_ns) / NS_PER_MS, text);
}
