/* Blocks of the standard library whose file and line would make a poor name for a group. */
#pragma once

#include "bpf/abi/runtimes/crystal.h"
#include "runtimes/crystal/code.h"
#include "runtimes/crystal/names.h"

struct crystal_known_block {
    uint64_t address; /* in the process */
    const char *name;
};

/* Release it with free(blocks.items). */
typedef VEC(struct crystal_known_block) crystal_known_blocks;

/* Also fills config->wrappers. */
crystal_known_blocks crystal_groups_find(struct crystal_code *program, struct crystal_names *names,
                                         struct crystal_config *config);
