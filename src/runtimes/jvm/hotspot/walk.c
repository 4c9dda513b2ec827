/*
 * A frame is added only once it is checked: a compiled one must be at an address that the JVM has
 * recorded as the return from a call, and an interpreted one must point into its method's
 * bytecodes. The first that fails ends the stack, which then counts as truncated.
 */
#include "runtimes/jvm/hotspot/walk.h"

#include <string.h>

#include "runtimes/jvm/hotspot/arch.h"

#define MAX_PROLOGUE_BYTES 128

/* How the walk came to a frame. */
enum arrival {
    INTERRUPTED,
    FROM_LEAF, /* from native code or a stub, whose calls the JVM need not record */
    FROM_JAVA,
};

enum progress {
    GOES_ON,
    IS_WHOLE,
    IS_CUT,
};

struct walk {
    struct walker *walker;
    const struct unwind_input *input;
    struct unwind_registers frame;
    enum arrival arrival;
    uint64_t *addresses;
    size_t count, capacity;
};

static bool add(struct walk *walk, uint64_t place)
{
    if (!place || walk->count == walk->capacity)
        return false;
    walk->addresses[walk->count++] = place;
    return true;
}

static enum progress cut_at(struct walk *walk, const char *stub)
{
    add(walk, places_of_stub(walk->walker->places, stub));
    return IS_CUT;
}

static bool is_within(const struct code_range *range, uint64_t address)
{
    return address >= range->start && address < range->end;
}

static bool read_slot(const struct walk *walk, int64_t slot, uint64_t *word)
{
    return unwind_read_word(walk->input, walk->frame.fp + 8 * (uint64_t)slot, word);
}

/* To the caller whose return address is at `link`. */
static bool find_caller(const struct walk *walk, uint64_t link, bool has_saved_fp,
                        struct unwind_registers *caller)
{
    *caller = (struct unwind_registers){.sp = link + 8, .fp = walk->frame.fp};
    return link >= walk->frame.sp && unwind_read_word(walk->input, link, &caller->ip) &&
           (!has_saved_fp || unwind_read_word(walk->input, link - 8, &caller->fp));
}

static bool is_entering_continuation(const struct walk *walk, uint64_t place)
{
    struct code_location location;

    return places_locate(walk->walker->places, place, &location, 1) &&
           strcmp(location.function, "jdk.internal.vm.Continuation.enterSpecial") == 0;
}

/* Beyond the copy, only return addresses are known, which do not tell what was interpreted. */
static enum progress follow_chain(struct walk *walk)
{
    const struct walker *walker = walk->walker;
    size_t link;

    if (!walker->keeps_frame_pointers || !unwind_find_link(walk->input, walk->frame.fp, &link))
        return IS_CUT;
    for (; link < walk->input->chain_count; link++) {
        uint64_t address = walk->input->chain[link], place = 0;
        struct blob blob;

        if (address == walker->call_stub_return)
            return IS_WHOLE;
        if (is_within(&walker->interpreter, address))
            place = places_of_stub(walker->places, "interpreter");
        else if (code_cache_find(walker->cache, address, &blob) && blob.kind != BLOB_STUB)
            place = places_of_call(walker->places, &blob, address);
        if (is_entering_continuation(walk, place))
            return IS_WHOLE;
        if (!add(walk, place))
            break;
    }
    return IS_CUT;
}

/* The interpreter sets last_sp for the length of a call. If it is set here, fp is some caller's,
 * because the frame that runs is not yet made or already gone; unless that call is at its edge. */
static bool runs_own_frame(const struct walk *walk)
{
    const struct walker *walker = walk->walker;
    uint64_t last_sp;

    if (walk->frame.sp > walk->frame.fp + 8 * (uint64_t)(walker->last_sp_slot + LOWEST_SLOT) ||
        !read_slot(walk, walker->last_sp_slot, &last_sp))
        return false;
    vec_each (range, &walker->callers)
        if (is_within(range, walk->frame.ip))
            return true;
    return !last_sp;
}

static enum progress step_interpreted(struct walk *walk)
{
    const struct walker *walker = walk->walker;
    struct unwind_registers caller;
    uint64_t method, bytecode;

    if (walk->arrival == INTERRUPTED && !runs_own_frame(walk))
        return cut_at(walk, "interpreter");
    if (!read_slot(walk, walker->last_sp_slot + METHOD_SLOT, &method) ||
        !read_slot(walk, walker->last_sp_slot + BYTECODE_SLOT, &bytecode)) {
        cut_at(walk, "interpreter");
        return follow_chain(walk);
    }
    if (!add(walk,
             places_of_interpreted(walker->places, method, bytecode, walk->arrival == FROM_JAVA)))
        return cut_at(walk, "interpreter");

    /* Its caller's frame may have been stretched for its arguments and locals. */
    if (!find_caller(walk, walk->frame.fp + 8, true, &caller))
        return follow_chain(walk);
    if (!read_slot(walk, walker->sender_sp_slot, &caller.sp) || caller.sp <= walk->frame.fp)
        return IS_CUT;
    walk->frame = caller;
    walk->arrival = FROM_JAVA;
    return GOES_ON;
}

enum edge_kind {
    FRAME_IS_WHOLE,
    FRAME_IS_PARTIAL,
    FRAME_IS_UNKNOWN,
};

static enum edge_kind find_edge(const struct walk *walk, const struct blob *blob,
                                struct frame_edge *edge)
{
    const struct hotspot *vm = walk->walker->vm;
    uint64_t ip = walk->frame.ip;
    uint8_t code[MAX_PROLOGUE_BYTES];

    *edge = (struct frame_edge){0};
    if (ip <= blob->entry || !blob->frame_bytes)
        return FRAME_IS_PARTIAL;
    if (ip < blob->frame_ready)
        return ip - blob->entry <= sizeof code &&
                       hotspot_read(vm, blob->entry, code, ip - blob->entry) &&
                       frame_edge_in_prologue(code, ip - blob->entry, blob->frame_bytes, edge)
                   ? FRAME_IS_PARTIAL
                   : FRAME_IS_UNKNOWN;
    if (!hotspot_read(vm, ip - EDGE_BEFORE_BYTES, code, EDGE_BEFORE_BYTES + EDGE_AFTER_BYTES))
        return FRAME_IS_UNKNOWN;
    return frame_edge_in_epilogue(code, edge) ? FRAME_IS_PARTIAL : FRAME_IS_WHOLE;
}

static enum progress step_compiled(struct walk *walk, const struct blob *blob)
{
    struct places *places = walk->walker->places;
    struct unwind_registers *frame = &walk->frame, caller;
    bool is_native = blob->kind == BLOB_NATIVE_METHOD;
    uint64_t place = 0;

    if (walk->arrival != INTERRUPTED && !is_native)
        place = places_of_call(places, blob, frame->ip);
    if (!place && (walk->arrival != FROM_JAVA || is_native))
        place = places_of_instruction(places, blob, frame->ip - (walk->arrival != INTERRUPTED));
    /* Java's own stack traces of a virtual thread leave out its carrier too. */
    if (walk->count && is_entering_continuation(walk, place))
        return IS_WHOLE;
    if ((is_native && walk->arrival == FROM_JAVA) || !add(walk, place))
        return IS_CUT;

    struct frame_edge edge;
    enum edge_kind kind =
        walk->arrival == INTERRUPTED ? find_edge(walk, blob, &edge) : FRAME_IS_WHOLE;
    if (kind == FRAME_IS_WHOLE) {
        edge = (struct frame_edge){blob->frame_bytes - 8, true};
        /* Where fp is the frame's own, it tells whether the frame is really whole. */
        if ((is_native || walk->walker->keeps_frame_pointers) &&
            frame->fp + 8 != frame->sp + edge.bytes)
            return IS_CUT;
    }
    if (kind == FRAME_IS_UNKNOWN)
        return IS_CUT;
    if (!find_caller(walk, frame->sp + edge.bytes, edge.has_saved_fp, &caller))
        return kind == FRAME_IS_WHOLE ? follow_chain(walk) : IS_CUT;
    *frame = caller;
    walk->arrival = FROM_JAVA;
    return GOES_ON;
}

static bool calls_into(const struct walk *walk, uint64_t address, const struct blob *blob)
{
    uint8_t code[CALL_BYTES];

    return hotspot_read(walk->walker->vm, address - sizeof code, code, sizeof code) &&
           is_within(&(struct code_range){blob->code, blob->end},
                     frame_edge_call_target(code, address));
}

/* Most stubs do not tell their frame's size. Of the places where a return address can be, the
 * right one has a call of this stub before it. */
static enum progress step_stub(struct walk *walk, const struct blob *blob)
{
    const struct unwind_registers *frame = &walk->frame;
    const uint64_t links[] = {STUB_RETURN_PLACES(frame), frame->sp + blob->frame_bytes - 8};
    bool is_whole = walk->arrival != INTERRUPTED && blob->frame_bytes;

    /* Such as the return to the frames that a virtual thread has left in the heap. */
    if (walk->arrival == FROM_JAVA || !add(walk, places_of_stub(walk->walker->places, blob->name)))
        return IS_CUT;
    for (size_t i = is_whole ? ARRAY_SIZE(links) - 1 : 0; i < ARRAY_SIZE(links); i++) {
        struct unwind_registers caller;

        if (find_caller(walk, links[i], i > 0, &caller) &&
            (is_whole || calls_into(walk, caller.ip, blob))) {
            walk->frame = caller;
            walk->arrival = is_whole ? FROM_JAVA : FROM_LEAF;
            return GOES_ON;
        }
    }
    return IS_CUT;
}

/* Only the interpreter records fp. What else calls out has it below its return address. */
static void go_to_anchor(struct walk *walk, struct unwind_registers anchor)
{
    struct blob blob;

    if (!anchor.fp && code_cache_find(walk->walker->cache, anchor.ip, &blob))
        anchor.fp = anchor.sp + blob.frame_bytes - FRAME_RECORD_BYTES;
    walk->frame = anchor;
    walk->arrival = FROM_LEAF;
}

/* The JVM called Java here. Its JavaCallWrapper, on the stack, has the Java frame before that. */
static enum progress step_entry(struct walk *walk)
{
    const struct hotspot *vm = walk->walker->vm;
    const struct unwind_input *input = walk->input;
    struct unwind_registers caller;
    uint64_t anchor;

    if (!read_slot(walk, walk->walker->wrapper_slot, &anchor))
        return IS_CUT;
    anchor += hotspot_offset(vm, "JavaCallWrapper::_anchor");
    if (!unwind_read_word(input, anchor + hotspot_offset(vm, "JavaFrameAnchor::_last_Java_sp"),
                          &caller.sp))
        return IS_CUT;
    if (!caller.sp)
        return IS_WHOLE;
    if (caller.sp <= walk->frame.sp ||
        !unwind_read_word(input, anchor + hotspot_offset(vm, "JavaFrameAnchor::_last_Java_fp"),
                          &caller.fp) ||
        !unwind_read_word(input, anchor + hotspot_offset(vm, "JavaFrameAnchor::_last_Java_pc"),
                          &caller.ip) ||
        (!caller.ip && !unwind_read_word(input, caller.sp - 8, &caller.ip)))
        return IS_CUT;
    go_to_anchor(walk, caller);
    return GOES_ON;
}

static enum progress step(struct walk *walk)
{
    struct walker *walker = walk->walker;
    uint64_t ip = walk->frame.ip;
    struct blob blob;

    if (ip == walker->call_stub_return && walk->arrival != INTERRUPTED)
        return step_entry(walk);
    if (is_within(&walker->interpreter, ip))
        return step_interpreted(walk);
    if (!code_cache_find(walker->cache, ip, &blob))
        return IS_CUT;
    return blob.kind == BLOB_STUB ? step_stub(walk, &blob) : step_compiled(walk, &blob);
}

struct unwind_result walk_stack(struct walker *walker, const struct captured_stack *stack,
                                uint64_t *addresses, size_t capacity)
{
    if (!walker->cache)
        return unwind(stack->unwinder, &stack->thread, addresses, capacity);

    struct code_range bounds = code_cache_bounds(walker->cache);
    struct unwind_border border = {.start = bounds.start, .end = bounds.end};
    struct unwind_result native =
        unwind_to(stack->unwinder, &stack->thread, &border, addresses, capacity);
    if (!border.reached.ip) {
        /* The chain of frame pointers may have led into Java's frames, and is noise there. */
        for (size_t i = 0; i < native.count; i++)
            if (is_within(&bounds, addresses[i]))
                return (struct unwind_result){i, true};
        return native;
    }

    struct walk walk = {
        walker,    &stack->thread, border.reached, native.count ? FROM_LEAF : INTERRUPTED,
        addresses, native.count,   capacity};
    enum progress progress = GOES_ON;

    code_cache_move_to(walker->cache, stack->time_ns);
    places_refresh(walker->places);
    /* Each step adds a frame or moves up the copy. */
    while (progress == GOES_ON)
        progress = step(&walk);
    if (!walk.count)
        cut_at(&walk, "unknown Java code");
    return (struct unwind_result){walk.count, progress != IS_WHOLE};
}

struct unwind_result walk_from_anchor(struct walker *walker, const struct unwind_input *anchor,
                                      uint64_t *addresses, size_t capacity, uint64_t *last_ip)
{
    struct walk walk = {.walker = walker, .input = anchor, .capacity = capacity};
    enum progress progress = GOES_ON;

    walk.addresses = addresses;
    go_to_anchor(&walk,
                 (struct unwind_registers){.ip = anchor->ip, .sp = anchor->sp, .fp = anchor->fp});
    while (progress == GOES_ON)
        progress = step(&walk);
    *last_ip = walk.frame.ip;
    return (struct unwind_result){walk.count, progress != IS_WHOLE};
}
