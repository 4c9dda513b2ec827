#include "runtimes/go/unwind.h"

#include <string.h>

#include "runtimes/go/pclntab.h"
#include "target/elf/address.h"

#define CACHE_BITS 13

enum role {
    ROLE_FOREIGN, /* not Go code */
    ROLE_PLAIN,
    ROLE_WRAPPER,  /* made for a `go` statement */
    ROLE_MARKER,   /* stands in g.sched for the function that switched stacks */
    ROLE_CALLBACK, /* a call from C, with which the goroutine of a thread of C begins */
    ROLE_SWITCH,   /* its caller is on the goroutine's stack */
    ROLE_OUTERMOST,
    ROLE_GOEXIT,
};

/* As runtime.(*unwinder).resolveInternal treats them, from Go 1.18 to 1.27. Past mcall the frame
 * pointer is stale in some of those, since the goroutine may be running elsewhere. */
static const struct {
    const char *name;
    enum role role;
} roles[] = {
    {"runtime.systemstack", ROLE_SWITCH},   {"runtime.morestack", ROLE_SWITCH},
    {"runtime.asmcgocall", ROLE_SWITCH},    {"runtime.systemstack_switch", ROLE_MARKER},
    {"runtime.mcall", ROLE_OUTERMOST},      {"runtime.goexit", ROLE_GOEXIT},
    {"runtime.cgocallback", ROLE_CALLBACK}, {"runtime.cgoSigtramp", ROLE_OUTERMOST},
};

struct place {
    uint64_t address;
    enum role role;
    uint32_t frame_bytes; /* from the pcsp table; UINT32_MAX if that cannot be told */
};

struct go_unwind_cache {
    struct place places[1 << CACHE_BITS];
};

struct walk {
    struct go_files *files;
    uint64_t *addresses;
    size_t count, capacity;
    enum role last;
    bool is_for_c; /* the goroutine runs calls from a thread of C */
};

static enum role role_of(const struct go_moduledata *module, const struct go_function *function,
                         uint64_t pc)
{
    char name[GO_SHORT_NAME_MAX];

    if (!go_image_read_string(module->image, function->name, name, sizeof name))
        return ROLE_FOREIGN;
    for (size_t i = 0; i < ARRAY_SIZE(roles); i++) {
        if (strcmp(name, roles[i].name) == 0)
            return roles[i].role;
    }
    if (function->flags & GO_FUNCTION_IS_OUTERMOST)
        return ROLE_OUTERMOST;
    return go_pclntab_is_in_wrapper(module, function, pc) ? ROLE_WRAPPER : ROLE_PLAIN;
}

static struct place place_at(struct go_files *files, uint64_t address)
{
    struct place *place = &files->unwind_cache->places[address_slot(address, CACHE_BITS)];
    struct go_function function;

    if (place->address == address)
        return *place;
    *place = (struct place){address, ROLE_FOREIGN, UINT32_MAX};

    const struct go_file *file = go_files_function_at(files, address, &function);

    /* Go's own linker lists the C functions that it links too, but with no tables. */
    if (file && function.sp_table) {
        uint64_t pc = address - file->module->bias;

        place->role = role_of(&file->data, &function, pc);
        if (!(function.flags & GO_FUNCTION_WRITES_SP))
            place->frame_bytes = go_pclntab_frame_bytes(&file->data, &function, pc);
    }
    return *place;
}

/* Returns whether the caller comes next. Frames that Go's own profiles hide are passed over. */
static bool step(struct walk *walk, uint64_t address)
{
    enum role role = place_at(walk->files, address).role;
    bool is_hidden =
        walk->count > 0 && (role == ROLE_WRAPPER || role == ROLE_MARKER || role == ROLE_GOEXIT);

    if (role == ROLE_CALLBACK && walk->is_for_c)
        role = ROLE_OUTERMOST;
    walk->last = walk->count < walk->capacity ? role : ROLE_FOREIGN;
    if (walk->last != ROLE_FOREIGN && !is_hidden)
        walk->addresses[walk->count++] = address;
    return walk->last != ROLE_FOREIGN && walk->last < ROLE_SWITCH;
}

static void follow_chain(struct walk *walk, const struct unwind_input *input, size_t link)
{
    while (link < input->chain_count && step(walk, input->chain[link] - 1))
        link++;
}

/* The chain of frame pointers skips the caller of a function that has no frame yet, or ever. */
static void walk_go(struct walk *walk, const struct unwind_input *input, uint64_t address)
{
    uint64_t offset = GO_RETURN_OFFSET(place_at(walk->files, input->ip).frame_bytes), caller;

    if (!step(walk, address))
        return;
    if (offset + sizeof caller <= input->stack_size &&
        input->fp + sizeof caller != input->sp + offset) {
        memcpy(&caller, (const char *)input->stack + offset, sizeof caller);
        if (!step(walk, caller - 1))
            return;
    }
    follow_chain(walk, input, 0);
}

/* Unwinds C frames natively, but only up to the first Go frame, where the stack may switch. */
static bool walk_foreign(struct walk *walk, const struct captured_stack *stack)
{
    const struct unwind_input *input = &stack->thread;
    struct unwind_result found = unwind(stack->unwinder, input, walk->addresses, walk->capacity);

    while (walk->count < found.count &&
           place_at(walk->files, walk->addresses[walk->count]).role == ROLE_FOREIGN)
        walk->count++;
    if (walk->count == found.count) {
        walk->last = stack->resting.ip ? ROLE_SWITCH : ROLE_FOREIGN;
        return !found.is_truncated;
    }

    uint64_t first = walk->addresses[walk->count];
    size_t link = 0;
    while (link < input->chain_count && input->chain[link] != first + 1)
        link++;
    if (step(walk, first))
        follow_chain(walk, input, link < input->chain_count ? link + 1 : 0);
    return false;
}

struct unwind_result go_unwind(struct go_files *files, const struct captured_stack *stack,
                               uint64_t *addresses, size_t capacity)
{
    struct walk walk = {files,    addresses,   0,
                        capacity, ROLE_SWITCH, stack->group_address == GO_START_FOR_C};
    bool is_whole = false;

    if (!files->unwind_cache)
        files->unwind_cache = xcalloc(1, sizeof *files->unwind_cache);
    if (place_at(files, stack->thread.ip).role != ROLE_FOREIGN)
        walk_go(&walk, &stack->thread, stack->thread.ip);
    else if (stack->thread.ip)
        is_whole = walk_foreign(&walk, stack);
    if (walk.last == ROLE_SWITCH && stack->resting.ip) {
        /* A return address, except that up to Go 1.20 the marker is its function's entry. */
        bool is_marker = place_at(files, stack->resting.ip).role == ROLE_MARKER;

        is_whole = false;
        walk_go(&walk, &stack->resting, stack->resting.ip - !is_marker);
    }
    return (struct unwind_result){walk.count, !is_whole && walk.last < ROLE_SWITCH};
}
