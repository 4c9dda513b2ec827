/* Colour in text output. */
#pragma once

#include <stdbool.h>

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_FAINT,
    STYLE_WARNING,
};

static inline const char *style_on(enum style style, bool color)
{
    static const char *const escapes[] = {
        [STYLE_PLAIN] = "",
        [STYLE_BOLD] = "\033[1m",
        [STYLE_FAINT] = "\033[2m",
        [STYLE_WARNING] = "\033[33m",
    };

    return color ? escapes[style] : "";
}

static inline const char *style_off(enum style style, bool color)
{
    return color && style != STYLE_PLAIN ? "\033[0m" : "";
}
