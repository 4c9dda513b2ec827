#include "runtimes/jvm/loom/entry.h"

#include <string.h>

#include "runtimes/jvm/hotspot/code_cache.h"

#define STUBS_MAX_BYTES (1 << 20)

/* StubGenerator::generate_cont_thaw makes two return barriers, and each starts by dropping the
 * frames above the entry, with `mov rsp, [r15 + offset]`. */
static int64_t offset_in(const uint8_t *stubs, size_t size)
{
    static const uint8_t move[] = {0x49, 0x8b, 0xa7};
    int32_t offset = -1, found;
    int count = 0;

    for (size_t at = 0; at + sizeof move + sizeof found <= size; at++) {
        if (memcmp(stubs + at, move, sizeof move) != 0)
            continue;
        memcpy(&found, stubs + at + sizeof move, sizeof found);
        if (count++ && found != offset)
            return -1;
        offset = found;
    }
    return count >= 2 && offset >= 0 ? offset : -1;
}

/* They are made at the start, before any method is compiled. */
static bool find_stubs(const struct blob *blob, void *context)
{
    struct blob *stubs = context;

    if (!stubs->start &&
        strncmp(blob->name, JVM_CONTINUATION_STUBS, strlen(JVM_CONTINUATION_STUBS)) == 0)
        *stubs = *blob;
    return !stubs->start && blob->kind == BLOB_STUB;
}

int64_t jvm_find_entry_offset(const struct hotspot *vm)
{
    AUTO_FREE struct code_cache *cache = code_cache_open(vm, 0);
    struct blob stubs = {0};

    if (cache)
        code_cache_each_blob(cache, find_stubs, &stubs);

    size_t size = stubs.end - stubs.start;
    if (size > STUBS_MAX_BYTES)
        return -1;

    AUTO_FREE uint8_t *code = xcalloc(size + 1, 1);
    return hotspot_read(vm, stubs.start, code, size) ? offset_in(code, size) : -1;
}
