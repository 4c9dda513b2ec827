/* A snapshot for people to read, in 100 columns. */
#pragma once

#include "output/report/report.h"

void report_text_write(FILE *out, const struct snapshot *snapshot,
                       const struct report_options *options);

/* Such as "14:02:11 +1.00s  auto (burst)  cost 0.7%", for the caller to free. */
char *report_text_period(const struct snapshot *snapshot);

/* The lines below a table: the collector and losses. */
void report_text_write_notes(FILE *out, const struct snapshot *snapshot);
