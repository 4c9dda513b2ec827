#include "capture/profile/stack_names.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/threads.h"
#include "runtimes/detect.h"
#include "target/symbols/symbols.h"

/* Enough to find the caller of a function that is still setting up its frame. */
#define COPY_BYTES_MIN 256
#define CACHED_ADDRESSES_MAX (1 << 18)
#define CACHED_GROUPS_MAX (1 << 16)
#define REFRESH_EVERY_NS (200 * NS_PER_MS)

struct stack_names {
    atomic_bool has_new_code, is_retired;
    atomic_uint copy_bytes;

    pthread_mutex_t lock; /* over the rest; the thread that measures never waits for it */
    struct process *process;
    struct runtime *runtime;
    struct symbols *symbols;
    struct unwinder *unwinder;
    size_t weighed_modules;
    int64_t refreshed_ns;
    bool has_mapped_executable;
    struct intern addresses, group_keys;
    VEC(uint32_t) locations; /* by address */
    VEC(char *) groups;      /* by key */
};

static void choose_copy_bytes(struct stack_names *names)
{
    size_t bytes = unwinder_copy_bytes(names->unwinder);

    if (names->runtime)
        bytes = MAX(bytes, names->runtime->stack_traits.copy_bytes);
    names->weighed_modules = names->process->modules.count;
    names->copy_bytes = MIN(MAX(bytes, COPY_BYTES_MIN), STACK_COPY_MAX);
}

struct stack_names *stack_names_open(const struct runtime *measured, struct runtime_options options,
                                     struct error *error)
{
    struct stack_names *names = xcalloc(1, sizeof *names);

    pthread_mutex_init(&names->lock, NULL);
    options.use = RUNTIME_NAMES;
    options.wants_agent = measured->abilities & HAS_AGENT;
    names->process = process_open(measured->process->pid, error);
    if (!names->process || runtime_open(names->process, &options, &names->runtime, error) < 0) {
        stack_names_close(names);
        return NULL;
    }
    names->symbols = symbols_open(names->process);
    names->unwinder = unwinder_open(names->process);
    choose_copy_bytes(names);
    return names;
}

static void forget_groups(struct stack_names *names)
{
    vec_each (group, &names->groups)
        free(*group);
    names->groups.count = 0;
    intern_clear(&names->group_keys);
}

void stack_names_close(struct stack_names *names)
{
    forget_groups(names);
    free(names->groups.items);
    free(names->locations.items);
    intern_clear(&names->addresses);
    unwinder_close(names->unwinder);
    symbols_close(names->symbols);
    runtime_close(names->runtime);
    process_close(names->process);
    free(names);
}

static void scan_if_due(struct stack_names *names)
{
    if (atomic_exchange(&names->has_new_code, false) && !names->is_retired)
        process_scan_modules(names->process);
}

/* At once if possible, since a short-lived process may be gone by its next record. */
void stack_names_see_new_code(struct stack_names *names)
{
    names->has_new_code = true;
    if (pthread_mutex_trylock(&names->lock) == 0) {
        scan_if_due(names);
        pthread_mutex_unlock(&names->lock);
    }
}

void stack_names_retire(struct stack_names *names)
{
    names->is_retired = true;
}

uint32_t stack_names_copy_bytes(const struct stack_names *names)
{
    return names->copy_bytes;
}

uint64_t stack_names_fiber(const struct stack_names *names, const struct stack_record *record)
{
    return names->runtime && names->runtime->abilities & SHOWS_WORKERS_ONLY ? 0 : record->fiber;
}

const char *stack_names_group(struct stack_names *names, const struct stack_record *record)
{
    if (!record->fiber)
        return NULL;

    SCOPED_LOCK(&names->lock);
    if (names->groups.count == CACHED_GROUPS_MAX)
        forget_groups(names);
    uint32_t id = intern_add(&names->group_keys, &record->group, sizeof record->group);
    if (id == names->groups.count)
        *vec_push(&names->groups) = runtime_name_group(names->runtime, &record->group, NULL);
    const char *name = names->groups.items[id];
    return name && *name ? name : "(unnamed)";
}

static uint32_t add_mapping(struct profile *profile, const struct module *module)
{
    if (!module)
        return 0;
    return profile_add_mapping(profile, &(struct profile_mapping){module->start, module->end,
                                                                  module->file_offset, module->path,
                                                                  module->elf->build_id});
}

static uint32_t add_location(struct stack_names *names, struct profile *profile, uint64_t address)
{
    struct code_location own[PROFILE_MAX_INLINED];
    struct profile_frame frames[PROFILE_MAX_INLINED];
    struct profile_location location = {.address = address, .frames = frames};

    location.frame_count = runtime_locate(names->runtime, address, own, ARRAY_SIZE(own));
    for (size_t i = 0; i < location.frame_count; i++)
        frames[i] = (struct profile_frame){own[i].function, own[i].file, own[i].line};
    if (location.frame_count) {
        location.mapping = add_mapping(profile, process_module_at(names->process, address));
        return profile_add_location(profile, &location);
    }

    const struct symbol *symbol = symbols_find(names->symbols, address);
    /* Code may have been compiled since the last refresh, and the answer is kept for good. */
    if (!symbol->is_known && !symbol->module && !symbol->is_kernel) {
        symbols_refresh(names->symbols);
        symbol = symbols_find(names->symbols, address);
    }
    location.frame_count = MIN(symbol->frame_count, ARRAY_SIZE(frames));
    for (size_t i = 0; i < location.frame_count; i++) {
        const struct symbol_frame *frame = &symbol->frames[i];
        frames[i] = (struct profile_frame){frame->function, frame->file, frame->line};
    }
    location.mapping = add_mapping(profile, symbol->module);
    location.is_kernel = symbol->is_kernel;
    return profile_add_location(profile, &location);
}

/* The profile's own index by address would mix up the images of a process. */
static uint32_t location_of(struct stack_names *names, struct profile *profile, uint64_t address)
{
    if (names->locations.count == CACHED_ADDRESSES_MAX) {
        intern_clear(&names->addresses);
        names->locations.count = 0;
    }

    uint32_t id = intern_add(&names->addresses, &address, sizeof address);
    if (id == names->locations.count)
        *vec_push(&names->locations) = add_location(names, profile, address);
    return names->locations.items[id];
}

static bool is_our_hook(const struct profile *profile, uint32_t location)
{
    const char *name = profile_location(profile, location).frames[0].function;

    return strstr(name, "bpf_") || strstr(name, "__traceiter_") || strstr(name, "[kernel]");
}

static size_t locate_kernel(struct stack_names *names, const struct stack_record *record,
                            struct profile *profile, uint32_t *locations)
{
    size_t depth = 0;

    for (size_t i = 0; i < record->kernel_words; i++) {
        locations[depth] = location_of(names, profile, record->words[i] - (i > 0));
        if (depth > 0 || record->header.kind != RECORD_GAP || !is_our_hook(profile, locations[0]))
            depth++;
    }
    return depth;
}

static struct unwind_input input_of(const struct stack_registers *registers, const __u64 *chain,
                                    size_t chain_count, const __u64 *copy, size_t copy_words)
{
    return (struct unwind_input){
        .ip = registers->ip,
        .sp = registers->sp,
        .fp = registers->fp,
        .stack = copy,
        .stack_size = copy_words * sizeof *copy,
        .chain = (const uint64_t *)chain,
        .chain_count = chain_count,
        .is_chain_cut = chain_count == STACK_CHAIN_MAX,
    };
}

static struct unwind_result unwind_record(struct stack_names *names,
                                          const struct stack_record *record, uint64_t *addresses,
                                          size_t capacity)
{
    const __u64 *chain = record->words + record->kernel_words;
    struct captured_stack stack = {
        names->unwinder,
        input_of(&record->thread, chain, record->chain_words,
                 record->words + record->used_words - record->copy_words, record->copy_words),
        input_of(&record->resting, chain + record->chain_words, record->resting_chain_words,
                 record->resting_top, ARRAY_SIZE(record->resting_top)),
        (int64_t)record->header.time_ns,
        record->group.address,
    };

    stack.thread.has_holes = record->has_holes;
    if (record->is_unsteady)
        stack.resting.chain_count = stack.resting.stack_size = 0;
    return runtime_unwind(names->runtime, &stack, addresses, capacity);
}

static void catch_up(struct stack_names *names, struct profile *profile, int64_t time_ns)
{
    scan_if_due(names);
    if (names->weighed_modules != names->process->modules.count)
        choose_copy_bytes(names);
    if (time_ns > names->refreshed_ns + REFRESH_EVERY_NS) {
        names->refreshed_ns = now_ns();
        symbols_refresh(names->symbols);
    }
    if (names->has_mapped_executable)
        return;
    names->has_mapped_executable = true;
    vec_each (module, &names->process->modules) {
        if ((*module)->is_executable)
            add_mapping(profile, *module);
    }
}

void stack_names_locate(struct stack_names *names, const struct stack_record *record,
                        struct profile *profile, uint32_t locations[PROFILE_MAX_DEPTH],
                        struct profile_sample *sample)
{
    uint64_t addresses[PROFILE_MAX_DEPTH];

    SCOPED_LOCK(&names->lock);
    catch_up(names, profile, (int64_t)record->header.time_ns);

    size_t depth = locate_kernel(names, record, profile, locations);
    struct unwind_result user = unwind_record(names, record, addresses, PROFILE_MAX_DEPTH - depth);
    for (size_t i = 0; i < user.count; i++)
        locations[depth++] = location_of(names, profile, addresses[i]);
    sample->stack = locations;
    sample->depth = depth;
    sample->is_truncated = user.is_truncated || user.count == 0;
}
