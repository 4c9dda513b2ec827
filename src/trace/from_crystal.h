/* Turns the lines of Crystal's own tracing into the events that a timeline is drawn from. */
#pragma once

#include "trace/line.h"

struct from_crystal;

struct from_crystal *from_crystal_new(void);
void from_crystal_free(struct from_crystal *crystal);

/* Takes a line of the positional form, and destroys it. False if it is malformed. */
bool from_crystal_add(struct from_crystal *crystal, char *line, const struct trace_head *head);

/* The next of that line's events; false if there is none. It holds until the next line. */
bool from_crystal_next(struct from_crystal *crystal, struct trace_event *event);
