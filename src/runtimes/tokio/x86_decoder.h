/* Decoding an image's code, with caches. */
#pragma once

#include "arch/x86/decoder.h"
#include "runtimes/tokio/image.h"

#define TOKIO_CACHED_INSTRUCTIONS 509

/* All emulations of an image share it. It starts zeroed. */
struct tokio_decoder {
    struct x86_disassembly instructions[TOKIO_CACHED_INSTRUCTIONS]; /* size 0: the slot is empty */
    struct elf_section function;                                    /* the last that was decoded */
    x86_code code;
    size_t decoded_bytes; /* so far */
};

void tokio_decoder_close(struct tokio_decoder *decoder);

/* NULL if there is none. It lasts until the next call. */
const struct x86_disassembly *tokio_image_instruction(const struct tokio_image *image,
                                                      uint64_t address);

/* Decodes the function around `address`, and returns the instruction that holds it, or NULL.
 * `code` is the image's own, and lasts until the next call. */
const struct x86_instruction *tokio_image_decode(const struct tokio_image *image, uint64_t address,
                                                 x86_code *code);

/* Whether the limit on decoded bytes has been reached. No real program comes near it. */
bool tokio_image_is_spent(const struct tokio_image *image);

/* Where each call and jump of `function` goes, directly or through the global offset table. */
typedef VEC(uint64_t) tokio_callees;
tokio_callees tokio_image_callees(const struct tokio_image *image, uint64_t function);
