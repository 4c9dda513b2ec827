#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

static void *checked(void *memory)
{
    if (!memory) {
        fputs("fiberprof: out of memory\n", stderr);
        exit(STATUS_FAILED);
    }
    return memory;
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xasprintf(const char *format, ...)
{
    va_list args;
    char *text;

    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return checked(length < 0 ? NULL : text);
}

FILE *memstream_open(struct memstream *stream)
{
    return stream->out = checked(open_memstream(&stream->text, &stream->size));
}

char *memstream_close(struct memstream *stream)
{
    return checked(ferror(stream->out) || fclose(stream->out) ? NULL : stream->text);
}

void *vec_grow(void *items, size_t count, size_t *capacity, size_t item_size)
{
    if (count == *capacity) {
        *capacity = count ? count * 2 : 8;
        items = checked(reallocarray(items, *capacity, item_size));
    }
    memset((char *)items + count * item_size, 0, item_size);
    return items;
}
