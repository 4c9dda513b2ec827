/* Writing within a rectangle of the screen. Any text is safe to give: it may be the target's. */
#pragma once

#include <stdbool.h>

enum ink {
    INK_PLAIN,
    INK_BOLD,
    INK_FAINT,
    INK_WARNING,
    INK_CRITICAL,
    INK_ACCENT,
    INK_HEADING,
    INK_SORT_KEY,
    INK_SELECTED,
    /* The parts of bars. */
    INK_CPU,
    INK_GAP,
    INK_SCHEDULER,
    INK_WAIT,
    INK_IDLE,
    INK_COUNT,
};

/* What falls outside the rectangle is left out, but still moves the cursor. */
struct canvas {
    int top, bottom, left, right; /* `bottom` and `right` are just outside */
    int y, x;
};

/* Once curses has started. */
void canvas_prepare(bool color);
bool canvas_has_utf8(void);

/* At the top left of these whole lines. */
struct canvas canvas_for_lines(int top, int bottom);

static inline int canvas_room(const struct canvas *canvas)
{
    return canvas->right - canvas->x;
}

void canvas_newline(struct canvas *canvas);

/* Text that is too long for the line ends in an ellipsis. */
void canvas_text(struct canvas *canvas, enum ink ink, const char *text);
void canvas_format(struct canvas *canvas, enum ink ink, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Shortened to at most `width`. NULL is "(unnamed)". */
void canvas_name(struct canvas *canvas, enum ink ink, const char *name, int width);

/* Writes spaces up to column `x`. */
void canvas_pad(struct canvas *canvas, enum ink ink, int x);

/* Each part of a bar has its own glyph, so that it needs no colour. */
void canvas_bar(struct canvas *canvas, enum ink part, int width);

/* A title, and a rule to the end of the line; then a new line. */
void canvas_section(struct canvas *canvas, const char *title, const char *remark);

/* Breaks lines between words, indenting each to where it began; then a new line. */
void canvas_paragraph(struct canvas *canvas, enum ink ink, const char *text);
