/*
 * The file of -o, or standard output. It is opened early, so that a bad path fails before the
 * target is touched, and emptied only when there is something to put in it.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/error.h"

struct output {
    const char *path; /* NULL: standard output */
    FILE *file;       /* NULL unless it is open. Nothing may be written before output_begin. */
    bool color;
    bool is_new, has_begun;
    bool has_failed; /* it takes no more */
    int code;        /* the errno of that failure */
};

/* An existing file keeps its contents. */
int output_open(struct output *output, const char *path, struct error *error);

/* Returns the stream to write to. The first call empties the file. */
FILE *output_begin(struct output *output);

/* False if it takes no more. */
bool output_flush(struct output *output);

/* Sets `error` if anything was lost, other than to a reader that has gone, unless that holds an
 * earlier failure. A new file that was never begun is removed. It need not be open. */
void output_close(struct output *output, struct error *error);
