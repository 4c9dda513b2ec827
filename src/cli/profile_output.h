/* Giving the user a recorded profile. */
#pragma once

#include "cli/options.h"
#include "cli/output.h"
#include "model/profile/profile.h"

/* Notes go to standard error if the format has no place for them. */
void profile_output_write(const struct options *options, const struct profile *profile,
                          struct output *output);
