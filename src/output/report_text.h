/* A snapshot for people to read, in 100 columns. */
#pragma once

#include "output/report.h"

void report_text_write(FILE *out, const struct snapshot *snapshot,
                       const struct report_options *options);
