#include "top/canvas.h"

#include <curses.h>
#include <langinfo.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <wchar.h>

#include "base/memory.h"
#include "base/text.h"
#include "output/width.h"

#define ELLIPSIS 0x2026
#define DEFAULT_COLOR (-1)

static const struct {
    short color;
    attr_t with_color, without_color;
} inks[INK_COUNT] = {
    [INK_PLAIN] = {DEFAULT_COLOR, A_NORMAL, A_NORMAL},
    [INK_BOLD] = {DEFAULT_COLOR, A_BOLD, A_BOLD},
    [INK_FAINT] = {DEFAULT_COLOR, A_DIM, A_DIM},
    [INK_WARNING] = {COLOR_YELLOW, A_NORMAL, A_BOLD},
    [INK_CRITICAL] = {COLOR_RED, A_BOLD, A_BOLD},
    [INK_ACCENT] = {COLOR_CYAN, A_BOLD, A_BOLD},
    [INK_HEADING] = {COLOR_GREEN, A_REVERSE, A_UNDERLINE},
    [INK_SORT_KEY] = {COLOR_CYAN, A_REVERSE, A_UNDERLINE | A_BOLD},
    [INK_SELECTED] = {DEFAULT_COLOR, A_REVERSE, A_REVERSE},
    [INK_CPU] = {COLOR_GREEN, A_NORMAL, A_NORMAL},
    [INK_GAP] = {COLOR_RED, A_NORMAL, A_NORMAL},
    [INK_SCHEDULER] = {COLOR_MAGENTA, A_NORMAL, A_NORMAL},
    [INK_WAIT] = {COLOR_BLUE, A_NORMAL, A_NORMAL},
    [INK_IDLE] = {DEFAULT_COLOR, A_DIM, A_DIM},
};

static bool has_color, has_utf8;

void canvas_prepare(bool color)
{
    has_utf8 = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    has_color = color && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (int ink = 1; has_color && ink < INK_COUNT; ink++)
        init_pair((short)ink, inks[ink].color, DEFAULT_COLOR);
}

bool canvas_has_utf8(void)
{
    return has_utf8;
}

struct canvas canvas_for_lines(int top, int bottom)
{
    return (struct canvas){.top = top, .bottom = bottom, .right = COLS, .y = top};
}

void canvas_newline(struct canvas *canvas)
{
    canvas->y++;
    canvas->x = canvas->left;
}

static char in_ascii(uint32_t code)
{
    static const wchar_t glyphs[] = L"…─›▼▲▇▒░·";
    static const char ascii[] = ">->v^#x+.";
    const wchar_t *found = wcschr(glyphs, (wchar_t)code);

    return found ? ascii[found - glyphs] : '?';
}

static int width_of_code(const char *bytes, size_t length)
{
    char one[8] = "";

    memcpy(one, bytes, length);
    return width_of(one);
}

/* It takes `width` columns whether or not this locale has the character. */
static void put(struct canvas *canvas, enum ink ink, uint32_t code, int width)
{
    wchar_t wide = (wchar_t)code;

    if (canvas->y >= canvas->top && canvas->y < canvas->bottom &&
        canvas->x + MAX(width, 1) <= canvas->right && move(canvas->y, canvas->x) == OK) {
        attrset(has_color ? inks[ink].with_color | COLOR_PAIR(ink) : inks[ink].without_color);
        if (code < 0x80 || (has_utf8 && wcwidth(wide) == width))
            addnwstr(&wide, 1);
        else
            for (int i = 0; i < width; i++)
                addch(in_ascii(code));
    }
    canvas->x += width;
}

void canvas_text(struct canvas *canvas, enum ink ink, const char *text)
{
    AUTO_FREE char *printable = text_printable(text);
    bool is_cut = canvas_room(canvas) > 0 && width_of(printable) > canvas_room(canvas);

    for (const char *next = printable; *next && canvas_room(canvas) > 0;) {
        uint32_t code;
        size_t length = text_decode(next, &code);
        int width = width_of_code(next, length);

        if (is_cut && width >= canvas_room(canvas)) {
            put(canvas, ink, ELLIPSIS, 1);
            canvas_pad(canvas, ink, canvas->right);
        } else {
            put(canvas, ink, code, width);
        }
        next += length;
    }
}

void canvas_format(struct canvas *canvas, enum ink ink, const char *format, ...)
{
    char text[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    canvas_text(canvas, ink, text);
}

void canvas_name(struct canvas *canvas, enum ink ink, const char *name, int width)
{
    AUTO_FREE char *fitted =
        width_fit(name ?: "(unnamed)", MAX(MIN(width, canvas_room(canvas)), 1));

    canvas_text(canvas, ink, fitted);
}

void canvas_pad(struct canvas *canvas, enum ink ink, int x)
{
    while (canvas->x < x)
        put(canvas, ink, ' ', 1);
}

void canvas_bar(struct canvas *canvas, enum ink part, int width)
{
    static const wchar_t glyphs[INK_COUNT] = {
        [INK_CPU] = L'▇',  [INK_GAP] = L'▒',  [INK_SCHEDULER] = L'░',
        [INK_WAIT] = L'▇', [INK_IDLE] = L'·', [INK_FAINT] = L'─',
    };

    for (int i = 0; i < width; i++)
        put(canvas, part, glyphs[part], 1);
}

void canvas_section(struct canvas *canvas, const char *title, const char *remark)
{
    canvas_text(canvas, INK_ACCENT, title);
    if (remark[0])
        canvas_format(canvas, INK_PLAIN, " %s", remark);
    canvas->x++;
    canvas_bar(canvas, INK_FAINT, canvas_room(canvas));
    canvas_newline(canvas);
}

void canvas_paragraph(struct canvas *canvas, enum ink ink, const char *text)
{
    char *words = text_printable(text), *rest = words;
    int indent = canvas->x;

    for (const char *word; (word = strsep(&rest, " "));) {
        if (canvas->x > indent && width_of(word) > canvas_room(canvas)) {
            canvas->y++;
            canvas->x = indent;
        }
        canvas_text(canvas, ink, word);
        canvas->x++;
    }
    canvas_newline(canvas);
    free(words);
}
