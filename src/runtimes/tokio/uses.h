/* Finding the code that refers to a constant or a function, without decoding it. */
#pragma once

#include "runtimes/tokio/image.h"

enum tokio_reference {
    TOKIO_TAKES_ADDRESS = 1 << 0,
    TOKIO_CALLS = 1 << 1, /* or jumps, directly or through the global offset table */
};

/* `place` is that of the distance within the instruction, unless the bytes only look like one. */
typedef void tokio_reference_visit(enum tokio_reference kind, uint64_t place, uint64_t target,
                                   void *context);

/* Those of the `kinds` in `code`. */
void tokio_each_reference(const struct tokio_image *image, struct elf_section code, unsigned kinds,
                          tokio_reference_visit *visit, void *context);

/* Where code may take one of the sorted `targets`, relative to the code or as a constant. */
typedef void tokio_use_visit(uint64_t place, uint64_t target, void *context);
void tokio_each_use(const struct tokio_image *image, const uint64_t *targets, size_t count,
                    tokio_use_visit *visit, void *context);
