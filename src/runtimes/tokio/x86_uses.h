/* Finding the code that refers to a constant, without decoding it. */
#pragma once

#include "runtimes/tokio/image.h"

/* Where code may take one of the sorted `addresses`: within an instruction, or by chance. */
typedef void tokio_use_visit(uint64_t place, uint64_t address, void *context);
void tokio_each_use(const struct tokio_image *image, const uint64_t *addresses, size_t count,
                    tokio_use_visit *visit, void *context);
