/* What a command does about the descendants of its target: measuring them, or naming them. */
#pragma once

#include "cli/run.h"

/* Announces the children that have shown a runtime, and adds them to `run->children`. */
void children_take_news(struct run *run);

/* Hands each measured child that has ended to `run->on_child_end`, and forgets it. */
void children_finish_ended(struct run *run);

/* Stops measuring them all, takes their last news, and says what was left out. */
void children_stop(struct run *run);

/*
 * For a run that does not follow them: a sentence that names those with a runtime, and how to
 * measure them. The caller's to free; NULL if there are none.
 */
char *children_hint(const struct options *options, pid_t pid);

/* Adds that to the refusal of a process that has no runtime. */
void children_explain(const struct options *options, struct error *error);
