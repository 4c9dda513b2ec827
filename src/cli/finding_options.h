/* The values of --threshold and --fail-on. */
#pragma once

#include "cli/options.h"

int finding_options_set_threshold(struct options *options, const char *value, struct error *error);
int finding_options_set_fail_on(struct options *options, const char *value, struct error *error);
