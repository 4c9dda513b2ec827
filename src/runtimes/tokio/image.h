/* A Rust file's code and constants, as they are once it is relocated at address 0. */
#pragma once

#include "arch/references.h"
#include "target/proc/modules.h"

#define TOKIO_PATH_MAX 256

/* What stands for the loader's part of a library's thread-local slot. The next word is the distance
 * of the variable from the made-up thread pointer. */
#define TOKIO_TLS_MODULE_ID 0x7150000000000001ULL
#define TOKIO_TLS_DESCRIPTOR 0x7150000000000002ULL

struct tokio_image {
    const struct elf_file *file;
    struct elf_section text;
    struct elf_section relocated; /* the constants that hold addresses */
    uint8_t *relocated_bytes;
    struct elf_cache *cache;
    bool is_fixed;                 /* not a PIE, so code may hold absolute addresses */
    struct tokio_decoder *decoder; /* set by tokio_program_open() */
};

/* A core::panic::Location. Stripping leaves them in place. */
struct tokio_location {
    char file[TOKIO_PATH_MAX];
    uint32_t line, column;
};

/* False if it lacks the sections that rustc's output has. */
bool tokio_image_open(const struct module *module, struct tokio_image *image);
void tokio_image_close(struct tokio_image *image);

/* Likewise, but quick, and with nothing to close: it is not relocated, and can only be read. */
bool tokio_image_peek(const struct elf_file *file, struct tokio_image *image);

bool tokio_image_is_code(const struct tokio_image *image, uint64_t address);

/* Reads code or constants. False for writable data, whose contents are unknown. */
bool tokio_image_read(const struct tokio_image *image, uint64_t address, void *out, size_t size);

/* False if no location is at `address`. */
bool tokio_image_location(const struct tokio_image *image, uint64_t address,
                          struct tokio_location *location);

/* Where a reference of the kinds TOKIO_BRANCHES leads, in the end. 0 if that is not known. */
#define TOKIO_BRANCHES (CODE_CALLS | CODE_JUMPS | CODE_BRANCHES_VIA)
uint64_t tokio_image_callee(const struct tokio_image *image, const struct code_reference *branch);

/* From the paths of Tokio's sources. "" if they have none, as when it was vendored. */
void tokio_image_version(const struct elf_file *file, char *out, size_t size);
