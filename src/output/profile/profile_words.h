/* What every format says about a profile as a whole. All of it is safe to print. */
#pragma once

#include "model/profile/profile.h"

struct profile_line {
    char text[768];
};

struct profile_notes {
    struct profile_line lines[4 + PROFILE_MAX_CAVEATS];
    size_t count;
};

/* "CPU profile of caddy (pid 4121, ...)" */
struct profile_line profile_title(const struct profile *profile);

/* "~9.98s on the CPU over 10.0s, from 4980 samples at 499 Hz" */
struct profile_line profile_summary(const struct profile *profile);

/* What was lost, cut short or left out. */
struct profile_notes profile_notes(const struct profile *profile);
