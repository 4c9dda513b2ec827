/* The instructions at which Go's scheduler moves a goroutine from one state to another. */
#pragma once

#include "runtimes/go/files.h"
#include "runtimes/runtime.h"

/* All that probes can show. */
#define GO_PROBE_ABILITIES \
    (SHOWS_READY | SHOWS_STEALS | SHOWS_PARKS | SHOWS_IO_POLLS | SHOWS_GC | SHOWS_TIMED_WAITS)

/* Appends the file's sites, and takes from `abilities` what it has no sites for. It fails, and
 * changes nothing, unless every switch has one. */
int go_sites_find(const struct go_file *file, const struct runtime_options *options,
                  struct runtime *runtime, struct error *error);
