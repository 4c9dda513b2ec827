/* The offsets of fields in the runtime's g, m and p, from its own type descriptors. */
#pragma once

#include "base/error.h"
#include "bpf/runtimes/go_abi.h"
#include "runtimes/go/moduledata.h"

/* Fills the g_, m_ and p_ members. `minor` is the release: 26 for Go 1.26. */
int go_types_find_offsets(const struct go_moduledata *module, int minor, struct go_config *config,
                          struct error *error);
