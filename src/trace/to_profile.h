/* Gathers the cpu.* lines of a trace into a profile. */
#pragma once

#include "model/profile/profile.h"
#include "trace/line.h"

struct to_profile;

struct to_profile *to_profile_new(void);
void to_profile_add(struct to_profile *gatherer, const struct trace_event *event);

/* Frees `gatherer`. NULL if the trace shows no sampling at all. */
struct profile *to_profile_finish(struct to_profile *gatherer);
