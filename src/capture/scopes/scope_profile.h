/* Sums samples of scopes into a profile. */
#pragma once

#include "capture/scopes/scope_poller.h"
#include "model/profile/profile.h"

struct scope_recording {
    struct scope_poller poller;
    VEC(int64_t) counts; /* by path */
    int64_t start_unix_ns, start_ns, start_cpu_ns, start_wait_ns;
};

/* Then run its poller, on this thread. */
void scope_recording_begin(struct scope_recording *recording, struct scopes *scopes, int rate_hz);

/* Frees what the recording holds. A stack's group is its label, or else `command`; unless
 * `only_group` is NULL, other groups are left out. */
struct profile *scope_recording_end(struct scope_recording *recording, const char *command,
                                    const char *only_group);
