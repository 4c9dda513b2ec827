/* SIGUSR1, which asks a running report for a dump. */
#pragma once

#include "cli/run.h"

/* Blocks the signal, so that it neither ends nor interrupts a command that does not answer it.
 * Call it before there are threads. */
void dump_request_hold(void);

/* From now on the watch answers it while it waits, and also one that came before. */
void dump_request_serve(struct run *run);
