/* As StackChunkFrameStream, JDK 21 to 25. Places in a chunk are counted in words. */
#include "runtimes/jvm/loom/frozen.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "runtimes/jvm/hotspot/classes.h"
#include "runtimes/jvm/hotspot/heap.h"
#include "runtimes/jvm/hotspot/walk.h"
#include "runtimes/jvm/hotspot/x86_frame_edges.h"
#include "runtimes/jvm/loom/entry.h"

#define CHUNKS_MAX 256
#define CHUNK_WORDS_MAX 16384
/* Below a frame's sp: its saved bp, which in a chunk is a distance, and then its address. */
#define LINK_WORDS 2

struct chunk {
    uint64_t *words;
    uint64_t count; /* of those copied */
    uint64_t end;
    uint64_t sp;
};

struct jvm_frozen jvm_frozen_find(struct walker *walker)
{
    const struct hotspot *vm = walker->vm;
    uint64_t cont = hotspot_find_class(vm, "jdk/internal/vm/Continuation");
    uint64_t chunk = hotspot_find_class_beside(vm, cont, "jdk/internal/vm/StackChunk");
    struct jvm_frozen frozen = {
        .vm = vm,
        .walker = walker,
        .chunk_class = chunk,
        .cont_tail = hotspot_field_offset(vm, cont, "tail", "L"),
        .chunk_parent = hotspot_field_offset(vm, chunk, "parent", "L"),
        .chunk_sp = hotspot_field_offset(vm, chunk, "sp", "I"),
        .chunk_size = hotspot_field_offset(vm, chunk, "size", "I"),
        /* The first releases of JDK 21 have the second in place of the first. */
        .chunk_bottom = hotspot_field_offset(vm, chunk, "bottom", "I"),
        .chunk_arguments = hotspot_field_offset(vm, chunk, "argsize", "I"),
    };

    if (!walker->cache || !chunk || frozen.cont_tail < 0 || frozen.chunk_parent < 0 ||
        !hotspot_member(vm, chunk, "Klass::_layout_helper", &frozen.chunk_words,
                        sizeof frozen.chunk_words))
        frozen.walker = NULL;
    frozen.chunk_words &= ~7U; /* from an instance's size and some flags */
    return frozen;
}

void jvm_frozen_refresh(const struct jvm_frozen *frozen)
{
    if (!frozen->walker)
        return;
    /* The first call notices any unloading, so that the second's moment is after it. */
    code_cache_move_to(frozen->walker->cache, now_ns());
    code_cache_move_to(frozen->walker->cache, now_ns());
    places_refresh(frozen->walker->places);
}

/* `chunk->words` is the caller's to free, even if this fails. */
static bool copy_chunk(const struct jvm_frozen *frozen, uint64_t object, struct chunk *chunk)
{
    const struct hotspot *vm = frozen->vm;
    uint32_t sp, size, bottom;

    *chunk = (struct chunk){0};
    if (hotspot_class_of(vm, object) != frozen->chunk_class ||
        !hotspot_value(vm, object, frozen->chunk_sp, &sp, sizeof sp) ||
        !hotspot_value(vm, object, frozen->chunk_size, &size, sizeof size) ||
        !hotspot_value(vm, object, MAX(frozen->chunk_bottom, frozen->chunk_arguments), &bottom,
                       sizeof bottom))
        return false;
    if (frozen->chunk_bottom < 0)
        bottom = size - bottom;
    if (sp < LINK_WORDS || bottom > size)
        return false;
    if (sp >= bottom)
        return true;

    uint64_t first = sp - LINK_WORDS;
    chunk->sp = LINK_WORDS;
    chunk->end = bottom - first;
    chunk->count = MIN(size - first, CHUNK_WORDS_MAX);
    chunk->words = xcalloc(chunk->count, sizeof *chunk->words);
    return hotspot_read(vm, object + frozen->chunk_words + first * sizeof *chunk->words,
                        chunk->words, chunk->count * sizeof *chunk->words);
}

static uint64_t word_at(const struct chunk *chunk, uint64_t index)
{
    return index < chunk->count ? chunk->words[index] : 0;
}

/* Each step gives the frame's place, or 0, and moves on to its caller. `top` is where that one's
 * own words begin, which is above its sp if it was stretched for an interpreted callee's locals. */
static uint64_t step_interpreted(const struct walker *walker, struct chunk *chunk, uint64_t *top)
{
    uint64_t link = chunk->sp - LINK_WORDS, bp = link + word_at(chunk, link);
    uint64_t last_sp = bp + walker->last_sp_slot;

    if (bp < chunk->sp || bp >= chunk->count)
        return 0;
    bool is_last = bp + word_at(chunk, last_sp + LOCALS_SLOT) + 1 >= chunk->end;
    chunk->sp = is_last ? chunk->end : bp + LINK_WORDS;
    *top = bp + word_at(chunk, bp + walker->sender_sp_slot);
    return places_of_interpreted(walker->places, word_at(chunk, last_sp + METHOD_SLOT),
                                 word_at(chunk, last_sp + BYTECODE_SLOT), true);
}

static uint64_t step_compiled(const struct walker *walker, struct chunk *chunk, uint64_t address,
                              uint64_t *top)
{
    struct blob blob;

    if (!code_cache_find(walker->cache, address, &blob) || !blob.frame_bytes)
        return 0;
    *top += blob.frame_bytes / sizeof *chunk->words;
    chunk->sp = *top + LINK_WORDS >= chunk->end ? chunk->end : *top;
    /* From JDK 24, a thread that waits at a monitor is frozen within a call to the JVM. */
    return blob.kind == BLOB_STUB ? places_of_stub(walker->places, blob.name)
                                  : places_of_call(walker->places, &blob, address);
}

static bool walk_chunk(const struct walker *walker, struct chunk *chunk, struct jvm_stack *stack)
{
    for (uint64_t top = chunk->sp; chunk->sp < chunk->end;) {
        uint64_t address = word_at(chunk, chunk->sp - 1);
        uint64_t place = address >= walker->interpreter.start && address < walker->interpreter.end
                             ? step_interpreted(walker, chunk, &top)
                             : step_compiled(walker, chunk, address, &top);

        if (!place || stack->count == ARRAY_SIZE(stack->frames))
            return false;
        stack->frames[stack->count++] = place;
    }
    return true;
}

void jvm_frozen_read(const struct jvm_frozen *frozen, uint64_t continuation,
                     struct jvm_stack *stack)
{
    uint64_t object = hotspot_reference(frozen->vm, continuation, frozen->cont_tail);
    bool is_whole = frozen->walker && continuation;

    for (int i = 0; object && is_whole; i++) {
        struct chunk chunk;

        is_whole = copy_chunk(frozen, object, &chunk) && i < CHUNKS_MAX &&
                   walk_chunk(frozen->walker, &chunk, stack);
        free(chunk.words);
        object = hotspot_reference(frozen->vm, object, frozen->chunk_parent);
    }
    stack->status = is_whole ? STACK_COMPLETE : stack->count ? STACK_TRUNCATED : STACK_UNAVAILABLE;
}

/* `anchor->stack` is the caller's to free, even if this fails. */
static bool copy_stack(const struct hotspot *vm, uint64_t carrier, struct unwind_input *anchor)
{
    int64_t offset = hotspot_offset(vm, "JavaThread::_anchor");
    uint64_t address = offset < 0 || !carrier ? 0 : carrier + offset;
    uint64_t base = hotspot_follow(vm, carrier, "JavaThread::_stack_base")
                        ?: hotspot_follow(vm, carrier, "Thread::_stack_base");

    *anchor = (struct unwind_input){
        .sp = hotspot_follow(vm, address, "JavaFrameAnchor::_last_Java_sp"),
        .fp = hotspot_follow(vm, address, "JavaFrameAnchor::_last_Java_fp"),
        .ip = hotspot_follow(vm, address, "JavaFrameAnchor::_last_Java_pc"),
    };
    if (!anchor->sp || anchor->sp >= base)
        return false;
    anchor->ip = anchor->ip ?: hotspot_pointer(vm, anchor->sp - sizeof anchor->ip);
    anchor->stack_size = MIN(base - anchor->sp, CHUNK_WORDS_MAX * sizeof(uint64_t));

    void *copy = xcalloc(anchor->stack_size, 1);
    anchor->stack = copy;
    return hotspot_read(vm, anchor->sp, copy, anchor->stack_size);
}

void jvm_frozen_read_mounted(const struct jvm_frozen *frozen, uint64_t continuation,
                             uint64_t carrier, struct jvm_stack *stack)
{
    struct unwind_input anchor;
    struct unwind_result result = {0};
    struct blob blob;
    uint64_t last_ip = 0;

    if (copy_stack(frozen->vm, carrier, &anchor) && frozen->walker)
        result = walk_from_anchor(frozen->walker, &anchor, stack->frames, ARRAY_SIZE(stack->frames),
                                  &last_ip);
    free((void *)anchor.stack);
    /* It had not yet entered its continuation, or has left it: these are the carrier's frames. */
    if (result.count && last_ip == frozen->walker->call_stub_return)
        result.count = 0;
    stack->count = result.count;
    stack->status = !result.count         ? STACK_RUNNING
                    : result.is_truncated ? STACK_TRUNCATED
                                          : STACK_COMPLETE;
    /* Frames are thawed only as they are returned to, through this stub. */
    if (stack->status == STACK_TRUNCATED &&
        code_cache_find(frozen->walker->cache, last_ip, &blob) &&
        strncmp(blob.name, JVM_CONTINUATION_STUBS, strlen(JVM_CONTINUATION_STUBS)) == 0)
        jvm_frozen_read(frozen, continuation, stack);
}
