/* Taking over the terminal, and giving it back. */
#pragma once

#include "top/restorer.h"

struct terminal {
    struct restorer restorer;
    int notices;   /* captures our standard error while the screen is ours */
    int resize_fd; /* readable when the size may have changed */
    int saved_stderr;
    struct screen *screen;
};

/* Fails unless standard input and output are a terminal that will do. Changes nothing on it yet.
 * See restorer_start() for when to call it. */
int terminal_open(struct terminal *terminal, struct error *error);
void terminal_close(struct terminal *terminal);

int terminal_take(struct terminal *terminal, bool color, struct error *error);
void terminal_give_back(struct terminal *terminal);

/* Before each drawing. */
void terminal_follow_size(const struct terminal *terminal);
