/* A snapshot as one line of JSON. */
#pragma once

#include <stdio.h>

#include "model/report/snapshot.h"

void report_json_write(FILE *out, const struct snapshot *snapshot);
