/* What the commands that read a trace file share. */
#pragma once

#include "cli/invocation.h"

/* Refuses what would garble a terminal or destroy the trace. */
int file_command_check(const struct options *options, struct error *error);

/* Call it once the input is known to be good, because it empties the file. NULL on failure. */
FILE *file_command_open(const struct options *options, struct output *output, struct error *error);
