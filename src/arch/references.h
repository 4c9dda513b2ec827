/* Finding the code that refers to an address. Nothing is decoded, which makes it quick, so bytes
 * that only look like such an instruction are found too. */
#pragma once

#include "base/memory.h"
#include "target/elf/chunks.h"

enum code_reference_kind {
    CODE_TAKES_ADDRESS = 1 << 0, /* relative to the instruction */
    CODE_CALLS = 1 << 1,
    CODE_JUMPS = 1 << 2,        /* unconditionally, in the long form */
    CODE_BRANCHES_VIA = 1 << 3, /* calls or jumps through the target, a slot in the GOT */
};

struct code_reference {
    /* The search's own. */
    struct elf_chunk chunk; /* first, for AUTO_FREE */
    unsigned kinds, kinds_left;
    size_t next;

    enum code_reference_kind kind;
    uint64_t place; /* of the distance within the instruction */
    uint64_t target;
};

/* A loop over the references of a set of kinds in `range`. Those of one kind come in order. */
#define code_each_reference(reference, elf, code, wanted)                                    \
    for (AUTO_FREE struct code_reference reference = {.chunk = {.file = elf, .range = code}, \
                                                     .kinds = wanted};                       \
         code_reference_next(&reference);)

bool code_reference_next(struct code_reference *reference);
