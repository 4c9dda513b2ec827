/* What --fail-on makes of the summaries of a run. */
#pragma once

#include "cli/options.h"

struct verdict {
    struct error match, unjudged; /* the first of each */
    bool has_activity;
    unsigned skipped; /* the kinds that `any` could not judge in some process */
};

void verdict_add(struct verdict *verdict, const struct options *options,
                 const struct snapshot *summary, bool has_agent);

/* Names the kinds that `any` left out, and sets `error` unless the run passes. */
void verdict_give(const struct verdict *verdict, struct error *error);
