#include "output/width.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "base/memory.h"
#include "base/text.h"

/* Reports are UTF-8 whatever the user's locale is. */
static int character_width(uint32_t code)
{
    static locale_t utf8;
    static bool has_tried;

    if (code < 0x300)
        return 1;
    if (!has_tried) {
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
        has_tried = true;
    }
    if (!utf8)
        return code == 0x2026 ? 1 : 2; /* too wide misaligns a row, but keeps it within the line */

    locale_t previous = uselocale(utf8);
    int width = wcwidth((wchar_t)code);
    uselocale(previous);
    return width < 0 ? 1 : width;
}

/* Moves past one character and returns its width. */
static int step(const char **text)
{
    uint32_t code;
    size_t length = text_decode(*text, &code);

    *text += length ? length : 1;
    return character_width(code);
}

int width_of(const char *text)
{
    int width = 0;

    while (*text)
        width += step(&text);
    return width;
}

const char *width_head_end(const char *text, int columns)
{
    for (const char *next = text; *next && (columns -= step(&next)) >= 0;)
        text = next;
    return text;
}

const char *width_tail_start(const char *text, int columns)
{
    for (int excess = width_of(text) - columns; excess > 0;)
        excess -= step(&text);
    return width_head_end(text, 0);
}

char *width_fit(const char *name, int columns)
{
    char *whole = text_printable(name);

    if (width_of(whole) <= columns)
        return whole;

    /* A qualified name says most at its end. Of any other, either end may be the telling one. */
    bool is_qualified = strpbrk(whole, "/.:") != NULL;
    int head_columns = is_qualified ? 0 : columns / 2;
    const char *head = width_head_end(whole, head_columns);
    const char *tail = width_tail_start(whole, columns - 1 - head_columns);

    /* Drops a partial directory or package name at the cut, if enough is left without it. */
    const char *boundary = strpbrk(tail, "/.:");
    if (boundary && width_of(boundary) > columns * 2 / 3)
        tail = boundary + strspn(boundary, ".:");

    char *shortened = xasprintf("%.*s" WIDTH_ELLIPSIS "%s", (int)(head - whole), whole, tail);
    free(whole);
    return shortened;
}
