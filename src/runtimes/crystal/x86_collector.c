/*
 * libgc tells of each phase by `if (hook) hook(event)`. We set no hook, but probe that test. Only
 * the function that sets the hook is exported, so the variable is found from its code.
 */
#include "runtimes/crystal/collector.h"

#include "runtimes/crystal/x86_flow.h"
#include "runtimes/crystal/x86_sites.h"

#define HOOK_CALL_INSTRUCTIONS_MAX 8
#define VARIABLES_BYTES_MAX (1 << 20)

#define PAIR(first, second) (1U << CRYSTAL_GC_##first | 1U << CRYSTAL_GC_##second)

static const struct {
    unsigned events;
    enum ability ability;
} phases[] = {
    {PAIR(START, END), SHOWS_GC_CYCLES},
    {PAIR(MARK_START, MARK_END), SHOWS_GC_MARK},
    {PAIR(RECLAIM_START, RECLAIM_END), SHOWS_GC_SWEEP},
    {PAIR(PRE_STOP_WORLD, POST_START_WORLD), SHOWS_GC_PAUSES},
};

struct hook_test {
    const struct x86_instruction *branch;
    int64_t event; /* -1 if the hook's argument is no constant */
};

typedef VEC(struct hook_test) hook_tests;

static struct x86_flow flow_of(struct crystal_code *libgc, const char *name)
{
    return crystal_flow_of(libgc, crystal_code_named(libgc, name), 0, NULL);
}

/* The variable that the function stores its argument in, or its slot in the offset table. */
static uint64_t hook_set_by(struct crystal_code *libgc, const char *setter)
{
    X86_FLOW flow = flow_of(libgc, setter);

    vec_each (fact, &flow.facts) {
        struct x86_value place = fact->place;

        if (fact->action != X86_FACT_WRITE || fact->value.base != X86_BASE_ARGUMENT)
            continue;
        x86_flow_source(&flow, place.base, &place);
        return place.base == X86_BASE_ZERO ? place.offset : 0;
    }
    return 0;
}

/* After the load come a test, a branch that skips the call, and the call. */
static bool read_test(struct crystal_reference load, struct hook_test *test)
{
    enum x86_register hook = load.at->first.reg;

    *test = (struct hook_test){.event = -1};
    for (const struct x86_instruction *at = x86_next(load.function, load.at);
         at && at - load.at <= HOOK_CALL_INSTRUCTIONS_MAX; at = x86_next(load.function, at)) {
        if (at->operation == X86_MOVE && at->second.kind == X86_OPERAND_FIELD &&
            at->second.reg == hook && !test->branch)
            hook = at->first.reg;
        else if (at->operation == X86_JUMP_IF_ZERO && !test->branch)
            test->branch = at;
        else if (at->operation == X86_MOVE && at->first.kind == X86_OPERAND_REGISTER &&
                 at->first.reg == X86_DI && at->second.kind == X86_OPERAND_CONSTANT)
            test->event = at->second.value;
        else if (at->operation >= X86_CALL)
            return test->branch && at->first.kind == X86_OPERAND_REGISTER && at->first.reg == hook;
    }
    return false;
}

static hook_tests tests_of_hook(struct crystal_code *libgc, const char *setter)
{
    uint64_t hook = hook_set_by(libgc, setter);
    AUTO_FREE crystal_references loads = crystal_code_references(libgc, hook, hook);
    hook_tests tests = {0};
    struct hook_test test;

    vec_each (load, &loads) {
        if (read_test(*load, &test))
            *vec_push(&tests) = test;
    }
    return tests;
}

static void find_phases(struct crystal_code *libgc, struct runtime *runtime)
{
    AUTO_FREE hook_tests tests = tests_of_hook(libgc, "GC_set_on_collection_event");

    for (size_t i = 0; i < ARRAY_SIZE(phases); i++) {
        size_t before = runtime->sites.count;
        unsigned found = 0;
        bool is_probed = true;

        vec_each (test, &tests) {
            if ((uint64_t)test->event >= 32 || !(phases[i].events & 1U << test->event))
                continue;
            found |= 1U << test->event;
            is_probed &= crystal_probe_at(runtime, libgc, test->branch,
                                          CRYSTAL_COOKIE(CRYSTAL_SITE_GC_EVENT, test->event, 0));
        }
        if (is_probed && found == phases[i].events)
            runtime->abilities |= phases[i].ability;
        else
            runtime->sites.count = before;
    }
}

/* GC_get_heap_size is `GC_heapsize - GC_unmapped_bytes`, both of them members of GC_arrays. */
static bool find_heap(struct crystal_code *libgc, struct crystal_heap *heap)
{
    X86_FLOW flow = flow_of(libgc, "GC_get_heap_size");
    const struct x86_fact *facts = flow.facts.items;
    bool is_indirect = flow.facts.count == 3;

    if (flow.facts.count != 2 && !is_indirect)
        return false;

    struct x86_value size = facts[is_indirect].place, unmapped = facts[is_indirect + 1].place;
    uint64_t base = facts[0].place.offset, start = is_indirect ? 0 : base;

    if (facts[0].place.base != X86_BASE_ZERO || size.base != unmapped.base ||
        size.base != (is_indirect ? X86_BASE_LOADED : X86_BASE_ZERO) ||
        size.offset - start >= unmapped.offset - start ||
        unmapped.offset - start >= VARIABLES_BYTES_MAX)
        return false;
    *heap = (struct crystal_heap){base + libgc->module->bias, is_indirect, size.offset - start,
                                  unmapped.offset - start};
    return true;
}

static void find_allocations(struct crystal_code *libgc, struct runtime *runtime)
{
    static const struct {
        const char *name;
        enum crystal_site site;
    } functions[] = {
        {"GC_malloc", CRYSTAL_SITE_MALLOC},
        {"GC_malloc_atomic", CRYSTAL_SITE_MALLOC_ATOMIC},
        {"GC_realloc", CRYSTAL_SITE_REALLOC},
        {"GC_free", CRYSTAL_SITE_FREE},
    };
    size_t before = runtime->sites.count;

    for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
        const x86_code *function = crystal_code_named(libgc, functions[i].name);

        if (!crystal_probe_entry(runtime, libgc, function, functions[i].site) ||
            !crystal_probe_exits(runtime, libgc, function, CRYSTAL_SITE_HEAP_EXIT)) {
            runtime->sites.count = before;
            return;
        }
    }
    runtime->abilities |= SHOWS_ALLOCATIONS;
}

void crystal_collector_find(struct crystal_code *libgc, const struct runtime_options *options,
                            struct runtime *runtime)
{
    find_phases(libgc, runtime);
    if (options->wants_heap && find_heap(libgc, &runtime->config.crystal.heap)) {
        AUTO_FREE hook_tests tests = tests_of_hook(libgc, "GC_set_on_heap_resize");

        vec_each (test, &tests)
            crystal_probe_at(runtime, libgc, test->branch, CRYSTAL_SITE_HEAP_RESIZE);
    }
    if (options->wants_allocations)
        find_allocations(libgc, runtime);
}
