/* A profile as a table, folded stacks, a flame graph or a pprof file. */
#pragma once

#include <stdio.h>

#include "model/profile/profile.h"
#include "output/format.h"

struct profile_output {
    enum format format; /* text, folded, html or pprof */
    size_t top;         /* rows in each table of the text format; 0: all */
    bool color;
};

/* A failed write shows in ferror(out). Folded stacks are weighted in nanoseconds and have no place
 * for notes, so print profile_notes() on standard error beside them. */
void profile_write(FILE *out, const struct profile *profile, const struct profile_output *options);

/* The writers behind profile_write(). */
void profile_text_write(FILE *out, const struct profile *profile,
                        const struct profile_output *options);
void profile_folded_write(FILE *out, const struct profile *profile);
void profile_html_write(FILE *out, const struct profile *profile);
void profile_pprof_write(FILE *out, const struct profile *profile);
/* The JSON that the flame graph's script draws. */
void profile_tree_write(FILE *out, const struct profile *profile);
