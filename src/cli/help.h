/* --help and --version. */
#pragma once

#include <stdio.h>

#include "cli/options.h"

/* The version for COMMAND_VERSION, else the help on options->help_topic. */
void help_print(FILE *out, const struct options *options);
