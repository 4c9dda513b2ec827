/* Snapshots as CSV: one header line, then a line for each row. */
#pragma once

#include <stdio.h>

#include "model/report/snapshot.h"

void report_csv_write_header(FILE *out, enum report_by by);
void report_csv_write(FILE *out, const struct snapshot *snapshot, enum report_by by);
