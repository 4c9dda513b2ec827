/* Finding the code that takes the address of a constant, without decoding it. */
#pragma once

#include "runtimes/tokio/image.h"

struct tokio_use {
    uint64_t place; /* within the instruction, unless the bytes only look like one */
    size_t index;   /* of the constant */
};

typedef VEC(struct tokio_use) tokio_uses;

/* `constants` is an array of items of `size` bytes, which start with an address and are sorted by
 * it. The caller frees the result, which is empty if there are more uses than any program has. */
tokio_uses tokio_find_uses(const struct tokio_image *image, const void *constants, size_t count,
                           size_t size);
