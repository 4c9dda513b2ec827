/* What this machine must allow, found by trying it. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Each is 0, or -1 with the cause and the fix. */
int host_check_privilege(struct error *error);
int host_check_btf(struct error *error);
int host_check_uprobes(struct error *error);

/* The checks that every BPF program needs. libbpf is silent from then on, unless FIBERPROF_DEBUG is
 * set. */
int host_prepare_to_load(struct error *error);

/* Can many probes be attached to all threads of a process, and taken off, at once? */
bool host_has_multi_uprobes(void);

/* The perf event type of uprobes, or -1. */
int host_uprobe_type(void);

/* Fails with what to do about an errno that a BPF call gave. */
int host_fail(struct error *error, const char *action, int code);
