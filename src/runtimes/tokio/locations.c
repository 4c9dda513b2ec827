/* Runs while probes are on, so it decodes nothing. Bytes that only look like an instruction will
 * hardly lead to a location, or to the very start of a function. */
#include "runtimes/tokio/locations.h"

#include <sys/param.h>

#include "runtimes/tokio/type_text.h"
#include "target/elf/symbol_tables.h"

#define FUNCTIONS_MAX 96
#define FUNCTION_BYTES_MAX (64 << 10)
#define DEPTH_MAX 3

struct search {
    const struct tokio_image *image;
    struct callee {
        struct elf_section code;
        unsigned depth;
    } functions[FUNCTIONS_MAX];
    size_t count;
    enum tokio_origin origin; /* of `location` */
    struct tokio_location *location;
};

static void add_function(struct search *search, uint64_t address, unsigned depth)
{
    struct elf_section code;

    if (depth > DEPTH_MAX || search->count == FUNCTIONS_MAX ||
        !tokio_image_is_code(search->image, address))
        return;
    for (size_t i = 0; i < search->count; i++) {
        if (address - search->functions[i].code.address < search->functions[i].code.size)
            return;
    }
    if (symbol_tables_function_at(search->image->file, address, &code) && code.address == address)
        search->functions[search->count++] =
            (struct callee){{address, MIN(code.size, FUNCTION_BYTES_MAX)}, depth};
}

static void add_location(struct search *search, uint64_t address)
{
    struct tokio_location location;

    if (!tokio_image_location(search->image, address, &location) ||
        tokio_text_origin(location.file) <= search->origin)
        return;
    search->origin = tokio_text_origin(location.file);
    *search->location = location;
}

bool tokio_nearest_location(const struct tokio_image *image, uint64_t function,
                            struct tokio_location *location)
{
    struct search search = {image, .location = location};

    add_function(&search, function, 0);
    for (size_t i = 0; i < search.count && search.origin != TOKIO_OF_PROGRAM; i++) {
        struct callee caller = search.functions[i];

        code_each_reference (use, image->file, caller.code, CODE_TAKES_ADDRESS | TOKIO_BRANCHES) {
            if (use.kind == CODE_TAKES_ADDRESS)
                add_location(&search, use.target);
            else
                add_function(&search, tokio_image_callee(image, &use), caller.depth + 1);
        }
    }
    return search.origin != TOKIO_OF_RUNTIME;
}
