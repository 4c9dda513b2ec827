/* The writers behind profile_write(). */
#pragma once

#include "output/profile/profile_write.h"

void profile_text_write(FILE *out, const struct profile *profile,
                        const struct profile_output *options);
void profile_folded_write(FILE *out, const struct profile *profile);
void profile_html_write(FILE *out, const struct profile *profile);
void profile_pprof_write(FILE *out, const struct profile *profile);
