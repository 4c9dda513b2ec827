#include "capture/kernel/ledger.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "bpf/abi/stack.h"
#include "bpf/abi/trace.h"
#include "capture/kernel/host.h"
#include "capture/kernel/iterator.h"
#include "capture/kernel/misses.h"
#include "capture/kernel/uprobe_link.h"
#include "fiberprof.skel.h"

struct visitors {
    struct bpf_link *sweep, *census;
};

struct mapping {
    void *address;
    size_t size;
};

struct ledger {
    struct fiberprof_bpf *bpf;
    bool has_multi_links, is_shared;
    struct doorbell *doorbell;
    struct guard *guard;
    struct hooks *hooks;
    VEC(struct mapping) mappings;
    struct table tables[TABLES];
    struct target *targets;
    uint32_t target_capacity, last_target;
    struct visitors visitors[TARGETS_MAX];
    struct fiber_table fibers;
    atomic_bool is_turn_taken;
    pthread_mutex_t targets_lock; /* over taking and freeing them */
};

static struct bpf_program *runtime_program(const struct ledger *ledger, enum runtime_id id)
{
#define X(name)               \
    if (id == RUNTIME_##name) \
        return ledger->bpf->progs.name##_probe;
    RUNTIMES(X)
#undef X
    return NULL;
}

static void want_probe(struct ledger *ledger, struct bpf_program *program, bool is_wanted)
{
    bpf_program__set_autoload(program, is_wanted);
    if (ledger->has_multi_links && bpf_program__type(program) == BPF_PROG_TYPE_KPROBE)
        bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_MULTI);
}

/* An adapter's own arrays are named after it, and take no room unless it can be needed. */
static void shrink_unused_arrays(struct fiberprof_bpf *bpf, unsigned runtimes)
{
    struct bpf_map *map;

    bpf_object__for_each_map(map, bpf->obj)
    {
#define X(name)                                                                          \
    if (!(runtimes >> RUNTIME_##name & 1) && bpf_map__type(map) == BPF_MAP_TYPE_ARRAY && \
        strncmp(bpf_map__name(map), #name "_", sizeof #name) == 0)                       \
        bpf_map__set_max_entries(map, 1);
        RUNTIMES(X)
#undef X
    }
}

static void leave_out_stacks(struct fiberprof_bpf *bpf)
{
    bpf_program__set_autoload(bpf->progs.gap_stack_hook, false);
    bpf_program__set_autoload(bpf->progs.stack_visit, false);
    bpf_map__set_max_entries(bpf->maps.stack_drafts, 1);
}

static int load(struct ledger *ledger, const struct ledger_options *options, struct error *error)
{
    struct fiberprof_bpf *bpf = ledger->bpf = fiberprof_bpf__open();
    if (!bpf)
        return host_fail(error, "open the BPF programs", errno);

    bpf->rodata->enabled_runtimes = options->runtimes;
    bpf->rodata->follows_descendants = options->descendants;
    bpf_map__set_max_entries(bpf->maps.targets, ledger->target_capacity);
    if (options->is_shared) {
        bpf->rodata->is_ledger_shared = true;
        bpf_map__set_max_entries(bpf->maps.workers, WORKERS_MAX * SHARED_SCALE);
        bpf_map__set_max_entries(bpf->maps.histograms, HISTOGRAMS_MAX * SHARED_SCALE);
    }
    shrink_unused_arrays(bpf, options->runtimes);
    leave_out_stacks(bpf);
    if (options->configure)
        options->configure(bpf, options->context);
    bpf_program__set_autoload(bpf->progs.sample, options->samples);
    want_probe(ledger, bpf->progs.empty_probe, options->probes);
    want_probe(ledger, bpf->progs.loader_hook, options->holds);
    for (enum runtime_id id = 1; runtime_program(ledger, id); id++)
        want_probe(ledger, runtime_program(ledger, id),
                   options->probes && options->runtimes >> id & 1);

    int result = fiberprof_bpf__load(bpf);
    /* libbpf is done with its copy of the kernel's types, several megabytes. */
    malloc_trim(0);
    return result < 0 ? host_fail(error, "load the BPF programs", -result) : 0;
}

static void *map_array(struct ledger *ledger, const struct bpf_map *map)
{
    size_t size = (size_t)(bpf_map__value_size(map) + 7) / 8 * 8 * bpf_map__max_entries(map);
    void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

    if (address == MAP_FAILED)
        return NULL;
    *vec_push(&ledger->mappings) = (struct mapping){address, size};
    return address;
}

static int map_tables(struct ledger *ledger, struct error *error)
{
    struct fiberprof_bpf *bpf = ledger->bpf;
    const struct bpf_map *maps[TABLES] = {
        [TABLE_WORKERS] = bpf->maps.workers,
        [TABLE_GROUPS] = bpf->maps.groups,
        [TABLE_ROWS] = bpf->maps.rows,
        [TABLE_HISTOGRAMS] = bpf->maps.histograms,
    };

    fiber_table_init(&ledger->fibers, bpf_map__fd(bpf->maps.fibers),
                     bpf_map__fd(bpf->maps.more_fibers_slot));
    ledger->targets = map_array(ledger, bpf->maps.targets);
    for (enum table_id id = 0; id < TABLES; id++) {
        void *records = map_array(ledger, maps[id]);
        if (!records || !ledger->targets)
            return host_fail(error, "map the BPF tables", errno);
        table_init(&ledger->tables[id], records, bpf_map__value_size(maps[id]),
                   bpf_map__max_entries(maps[id]), &bpf->bss->pools[id]);
    }
    return 0;
}

static int start_listening(struct ledger *ledger, bool holds, struct error *error)
{
    struct fiberprof_bpf *bpf = ledger->bpf;
    struct guard_options guarded = {bpf_map__fd(bpf->maps.alarm), holds ? ledger_holds(ledger) : -1,
                                    &bpf->bss->are_holds_suspended};

    ledger->doorbell = doorbell_open(bpf_map__fd(bpf->maps.doorbell), error);
    if (ledger->doorbell)
        ledger->guard = guard_start(&guarded, error);
    if (ledger->guard)
        ledger->hooks =
            hooks_open(bpf, ledger->guard, ledger->targets, ledger->target_capacity, error);
    return ledger->hooks ? 0 : -1;
}

struct ledger *ledger_open(const struct ledger_options *options, struct error *error)
{
    if (host_prepare_to_load(error) < 0 || (options->probes && host_check_uprobes(error) < 0))
        return NULL;

    struct ledger *ledger = xcalloc(1, sizeof *ledger);
    pthread_mutex_init(&ledger->targets_lock, NULL);
    ledger->is_shared = options->is_shared;
    ledger->has_multi_links = host_has_multi_uprobes();
    ledger->target_capacity = options->targets < TARGETS_MAX ? options->targets + 1 : TARGETS_MAX;
    if (load(ledger, options, error) < 0 || map_tables(ledger, error) < 0 ||
        start_listening(ledger, options->holds, error) < 0) {
        ledger_close(ledger);
        return NULL;
    }
    return ledger;
}

static void close_visitors(struct visitors *visitors)
{
    bpf_link__destroy(visitors->sweep);
    bpf_link__destroy(visitors->census);
    *visitors = (struct visitors){0};
}

void ledger_close(struct ledger *ledger)
{
    if (!ledger)
        return;
    for (uint32_t index = 0; index < TARGETS_MAX; index++)
        close_visitors(&ledger->visitors[index]);
    for (enum table_id id = 0; id < TABLES; id++)
        table_release(&ledger->tables[id]);
    vec_each (mapping, &ledger->mappings)
        munmap(mapping->address, mapping->size);
    free(ledger->mappings.items);
    fiber_table_release(&ledger->fibers);
    hooks_close(ledger->hooks);
    guard_stop(ledger->guard);
    doorbell_close(ledger->doorbell);
    fiberprof_bpf__destroy(ledger->bpf);
    free(ledger);
}

struct fiberprof_bpf *ledger_bpf(struct ledger *ledger)
{
    return ledger->bpf;
}

/* tick_hook makes up for a miss at the next tick. */
uint64_t ledger_misses(const struct ledger *ledger)
{
    return misses_count(ledger->bpf->obj, ledger->bpf->progs.tick_hook);
}

int ledger_holds(const struct ledger *ledger)
{
    return bpf_map__fd(ledger->bpf->maps.holds);
}

struct table *ledger_table(struct ledger *ledger, enum table_id id)
{
    return &ledger->tables[id];
}

struct fiber_table *ledger_fibers(struct ledger *ledger)
{
    return &ledger->fibers;
}

struct doorbell *ledger_doorbell(struct ledger *ledger)
{
    return ledger->doorbell;
}

struct guard *ledger_guard(struct ledger *ledger)
{
    return ledger->guard;
}

struct hooks *ledger_hooks(struct ledger *ledger)
{
    return ledger->hooks;
}

bool ledger_has_multi_links(const struct ledger *ledger)
{
    return ledger->has_multi_links;
}

bool ledger_is_shared(const struct ledger *ledger)
{
    return ledger->is_shared;
}

static struct probes probes_for(const struct ledger *ledger, const struct bpf_program *program,
                                pid_t pid, struct target *target)
{
    return (struct probes){.guard = ledger->guard,
                           .program = bpf_program__fd(program),
                           .uses_multi_links = ledger->has_multi_links,
                           .pid = pid,
                           .target = target};
}

struct probes ledger_runtime_probes(const struct ledger *ledger, struct target *target, pid_t pid)
{
    return probes_for(ledger, runtime_program(ledger, target->runtime), pid, target);
}

struct probes ledger_loader_probes(const struct ledger *ledger, pid_t pid)
{
    return probes_for(ledger, ledger->bpf->progs.loader_hook, pid, NULL);
}

struct probes ledger_empty_probes(const struct ledger *ledger, pid_t pid)
{
    return probes_for(ledger, ledger->bpf->progs.empty_probe, pid, NULL);
}

void ledger_sweep(struct ledger *ledger, const struct target *target)
{
    iterator_run(ledger->visitors[target->index].sweep);
}

/* It reads the target's memory, which can take any time, so no other target may wait for it. */
bool ledger_census(struct ledger *ledger, const struct target *target, bool in_turn,
                   struct census *census)
{
    struct census *request = &ledger->targets[target->index].census;

    if (in_turn && atomic_exchange(&ledger->is_turn_taken, true))
        return false;
    *request = *census;
    iterator_run(ledger->visitors[target->index].census);
    *census = *request;
    if (in_turn)
        ledger->is_turn_taken = false;
    return true;
}

/* Goes round, so that a hit on a probe that is on its way out never meets a new owner. */
static struct target *free_target(struct ledger *ledger)
{
    for (uint32_t tried = 1; tried < ledger->target_capacity; tried++) {
        ledger->last_target = ledger->last_target % (ledger->target_capacity - 1) + 1;
        if (!ledger->targets[ledger->last_target].index) {
            ledger->targets[ledger->last_target].index = ledger->last_target;
            return &ledger->targets[ledger->last_target];
        }
    }
    return NULL;
}

static int register_target(struct ledger *ledger, struct target *target, pid_t pid,
                           struct error *error)
{
    struct fiberprof_bpf *bpf = ledger->bpf;
    struct visitors *visitors = &ledger->visitors[target->index];

    visitors->sweep = iterator_attach(bpf->progs.sweep, pid);
    visitors->census = iterator_attach(bpf->progs.census, pid);
    struct bpf_link *introducer =
        visitors->sweep && visitors->census ? iterator_attach(bpf->progs.introduce, pid) : NULL;
    if (!introducer)
        return host_fail(error, "iterate over a process's threads", errno);

    bpf->bss->visited_target = target->index;
    int result = iterator_run(introducer);
    bpf_link__destroy(introducer);
    if (result < 0)
        return host_fail(error, "iterate over a process's threads", -result);
    if (!target->kernel_tgid)
        return fail(error, STATUS_NO_PROCESS, "process %d ended while we attached", pid);
    if (bpf_map_update_elem(bpf_map__fd(bpf->maps.target_by_tgid), &target->kernel_tgid,
                            &target->index, BPF_ANY) < 0) {
        target->kernel_tgid = 0;
        return host_fail(error, "register the target", errno);
    }
    bpf->bss->watched[target->kernel_tgid % WATCHED_SIZE]++;
    return 0;
}

/* Threads are enrolled even before there is a reader to claim them, and just after. */
static void put_back_strays(struct ledger *ledger, uint32_t target)
{
    for (enum table_id id = 0; id < TABLES; id++) {
        for (uint32_t index; (index = table_claim(&ledger->tables[id], target));)
            table_put_back(&ledger->tables[id], target, index);
    }
}

struct target *ledger_add_target(struct ledger *ledger, pid_t pid, enum hold_policy holds,
                                 int bell_fd, struct error *error)
{
    pthread_mutex_lock(&ledger->targets_lock);
    struct target *target = free_target(ledger);
    bool is_registered = false;

    if (target) {
        put_back_strays(ledger, target->index);
        target->holds = holds;
        doorbell_route(ledger->doorbell, target->index, bell_fd);
        is_registered = register_target(ledger, target, pid, error) == 0;
    }
    pthread_mutex_unlock(&ledger->targets_lock);
    if (!target) {
        error_set(error, STATUS_FAILED, "cannot follow more than %u processes at once",
                  ledger->target_capacity - 1);
        return NULL;
    }
    if (!is_registered) {
        ledger_remove_target(ledger, target);
        return NULL;
    }
    return target;
}

void ledger_forget_group(struct ledger *ledger, const struct target *target,
                         const struct group_key *key)
{
    bpf_map_delete_elem(bpf_map__fd(ledger->bpf->maps.group_by_key),
                        &(struct group_lookup){target->index, *key});
}

static void forget_groups(struct ledger *ledger, const struct target *target)
{
    int fd = bpf_map__fd(ledger->bpf->maps.group_by_key);
    VEC(struct group_lookup) own = {0};
    struct group_lookup key;

    for (void *last = NULL; bpf_map_get_next_key(fd, last, &key) == 0; last = &key) {
        if (key.target == target->index)
            *vec_push(&own) = key;
    }
    vec_each (lookup, &own)
        bpf_map_delete_elem(fd, lookup);
    free(own.items);
}

void ledger_remove_target(struct ledger *ledger, struct target *target)
{
    int by_tgid = bpf_map__fd(ledger->bpf->maps.target_by_tgid);
    uint32_t owner = 0;

    hooks_drop_target(ledger->hooks, target);
    forget_groups(ledger, target);
    close_visitors(&ledger->visitors[target->index]);

    pthread_mutex_lock(&ledger->targets_lock);
    if (target->kernel_tgid) {
        /* After an exec, the process's next target has taken its place. */
        bpf_map_lookup_elem(by_tgid, &target->kernel_tgid, &owner);
        if (owner == target->index)
            bpf_map_delete_elem(by_tgid, &target->kernel_tgid);
        ledger->bpf->bss->watched[target->kernel_tgid % WATCHED_SIZE]--;
    }
    put_back_strays(ledger, target->index);
    doorbell_route(ledger->doorbell, target->index, 0);
    memset(target, 0, sizeof *target);
    pthread_mutex_unlock(&ledger->targets_lock);
}
