/* The group of a fiber that the program has named. */
#pragma once

#include "bpf/abi/name_fold.h"

/* Room for as much of a name, in UTF-8, as decides its group. */
#define GIVEN_NAME_BYTES (FOLD_UNITS_MAX + 1)

/* `name` with its ids folded, as BPF does it: the caller's to free, or NULL if nothing is left. */
char *group_name_fold(const char *name);
