#include "runtimes/jvm/hotspot/places.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/intern.h"
#include "runtimes/jvm/hotspot/heap.h"
#include "runtimes/jvm/hotspot/methods.h"
#include "target/elf/address.h"

/* No address of user or kernel code has just this bit among its top ones. */
#define PLACE_MARK (UINT64_C(1) << 62)
#define MAX_BYTES (64 << 20)
#define CACHE_BITS 14

struct compiled_place {
    uint64_t address, place;
    uint32_t compile_id;
    enum scope_match match;
};

struct places {
    const struct hotspot *vm;
    struct hotspot_methods methods;
    int64_t heap_epoch;
    bool knows_instructions;
    struct intern lists; /* of struct code_location */
    struct compiled_place cache[1 << CACHE_BITS];
};

struct places *places_open(const struct hotspot *vm)
{
    struct places *places = xcalloc(1, sizeof *places);

    places->vm = places->methods.vm = vm;
    places->knows_instructions = hotspot_flag(vm, "DebugNonSafepoints");
    return places;
}

void places_close(struct places *places)
{
    hotspot_methods_close(&places->methods);
    intern_clear(&places->lists);
    free(places);
}

/* Only a collection unloads classes. */
void places_refresh(struct places *places)
{
    int64_t epoch = hotspot_heap_epoch(places->vm);

    if (epoch != places->heap_epoch)
        hotspot_methods_forget(&places->methods);
    places->heap_epoch = epoch;
}

/* The frames are compared as bytes, so their padding must be zero. */
static uint64_t keep(struct places *places, const struct code_location *frames, size_t count)
{
    uint32_t id;

    if (places->lists.memory_bytes < MAX_BYTES)
        id = intern_add(&places->lists, frames, count * sizeof *frames);
    else if (!intern_find(&places->lists, frames, count * sizeof *frames, &id))
        return 0;
    return PLACE_MARK | id;
}

uint64_t places_of_stub(struct places *places, const char *name)
{
    struct code_location frame;
    char text[96];

    memset(&frame, 0, sizeof frame);
    snprintf(text, sizeof text, "(%s)", name);
    frame.function = hotspot_methods_keep(&places->methods, text);
    return frame.function ? keep(places, &frame, 1) : 0;
}

static uint64_t place_of_scopes(struct places *places, const struct scope *scopes, size_t count)
{
    struct code_location frames[SCOPES_MAX];

    memset(frames, 0, sizeof frames);
    for (size_t i = 0; i < count; i++) {
        const struct hotspot_method *method =
            hotspot_methods_find(&places->methods, scopes[i].method);

        if (!method)
            return 0;
        frames[i].function = method->name;
        frames[i].file = method->file;
        frames[i].line = hotspot_method_line(method, scopes[i].bytecode_index);
    }
    return count ? keep(places, frames, count) : 0;
}

static uint64_t place_in(struct places *places, const struct blob *blob, uint64_t address,
                         enum scope_match match)
{
    struct compiled_place *slot = &places->cache[address_slot(address, CACHE_BITS)];
    struct scope scopes[SCOPES_MAX];

    if (slot->place && slot->address == address && slot->compile_id == blob->compile_id &&
        slot->match == match)
        return slot->place;

    size_t count = hotspot_scopes_read(places->vm, blob, address, match, scopes);
    uint64_t place = place_of_scopes(places, scopes, count);
    uint32_t compile_id;

    /* It could have been freed while we read. */
    if (!hotspot_member(places->vm, blob->start, "nmethod::_compile_id", &compile_id, 4) ||
        compile_id != blob->compile_id)
        return 0;
    *slot = (struct compiled_place){address, place, compile_id, match};
    return place;
}

uint64_t places_of_call(struct places *places, const struct blob *blob, uint64_t address)
{
    return blob->kind == BLOB_METHOD ? place_in(places, blob, address, SCOPE_OF_CALL)
                                     : places_of_instruction(places, blob, address);
}

uint64_t places_of_instruction(struct places *places, const struct blob *blob, uint64_t address)
{
    uint64_t place = 0;

    if (places->knows_instructions && blob->kind == BLOB_METHOD && address >= blob->frame_ready)
        place = place_in(places, blob, address, SCOPE_OF_INSTRUCTION);
    return place ?: place_of_scopes(places, &(struct scope){blob->method, -1}, 1);
}

uint64_t places_of_interpreted(struct places *places, uint64_t method, uint64_t bytecode,
                               bool is_exact)
{
    const struct hotspot_method *found = hotspot_methods_find(&places->methods, method);
    struct scope scope = {method, -1};

    if (!found)
        return 0;

    /* A native method has no bytecodes. */
    uint64_t index = bytecode - found->bytecodes;
    if (found->bytecode_count ? index >= found->bytecode_count : bytecode && index)
        return 0;
    if (is_exact && found->bytecode_count)
        scope.bytecode_index = (int32_t)index;
    return place_of_scopes(places, &scope, 1);
}

size_t places_locate(const struct places *places, uint64_t place, struct code_location *frames,
                     size_t capacity)
{
    uint64_t id = place ^ PLACE_MARK;

    if (id >= intern_count(&places->lists))
        return 0;

    size_t count = MIN(intern_size(&places->lists, id) / sizeof *frames, capacity);
    memcpy(frames, intern_bytes(&places->lists, id), count * sizeof *frames);
    return count;
}
