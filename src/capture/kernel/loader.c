#include "capture/kernel/loader.h"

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
    struct bpf_link *thread_scan, *fiber_scan;
};

struct mapping {
    void *address;
    size_t size;
};

struct loader {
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

static struct bpf_program *runtime_program(const struct loader *loader, enum runtime_id id)
{
#define X(name)               \
    if (id == RUNTIME_##name) \
        return loader->bpf->progs.name##_probe;
    RUNTIMES(X)
#undef X
    return NULL;
}

static void want_probe(struct loader *loader, struct bpf_program *program, bool is_wanted)
{
    bpf_program__set_autoload(program, is_wanted);
    if (loader->has_multi_links && bpf_program__type(program) == BPF_PROG_TYPE_KPROBE)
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

static int load(struct loader *loader, const struct loader_options *options, struct error *error)
{
    struct fiberprof_bpf *bpf = loader->bpf = fiberprof_bpf__open();
    if (!bpf)
        return host_fail(error, "open the BPF programs", errno);

    bpf->rodata->enabled_runtimes = options->runtimes;
    bpf->rodata->follows_descendants = options->descendants;
    bpf_map__set_max_entries(bpf->maps.targets, loader->target_capacity);
    if (options->is_shared) {
        bpf->rodata->has_unrelated_targets = true;
        bpf_map__set_max_entries(bpf->maps.workers, WORKERS_MAX * SHARED_SCALE);
        bpf_map__set_max_entries(bpf->maps.histograms, HISTOGRAMS_MAX * SHARED_SCALE);
    }
    shrink_unused_arrays(bpf, options->runtimes);
    leave_out_stacks(bpf);
    if (options->configure)
        options->configure(bpf, options->context);
    bpf_program__set_autoload(bpf->progs.sample, options->samples);
    want_probe(loader, bpf->progs.empty_probe, options->probes);
    want_probe(loader, bpf->progs.ldso_hook, options->holds);
    for (enum runtime_id id = 1; runtime_program(loader, id); id++)
        want_probe(loader, runtime_program(loader, id),
                   options->probes && options->runtimes >> id & 1);

    int result = fiberprof_bpf__load(bpf);
    /* libbpf is done with its copy of the kernel's types, several megabytes. */
    malloc_trim(0);
    return result < 0 ? host_fail(error, "load the BPF programs", -result) : 0;
}

static void *map_array(struct loader *loader, const struct bpf_map *map)
{
    size_t size = (size_t)(bpf_map__value_size(map) + 7) / 8 * 8 * bpf_map__max_entries(map);
    void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

    if (address == MAP_FAILED)
        return NULL;
    *vec_push(&loader->mappings) = (struct mapping){address, size};
    return address;
}

static int map_tables(struct loader *loader, struct error *error)
{
    struct fiberprof_bpf *bpf = loader->bpf;
    const struct bpf_map *maps[TABLES] = {
        [TABLE_WORKERS] = bpf->maps.workers,
        [TABLE_GROUPS] = bpf->maps.groups,
        [TABLE_ROWS] = bpf->maps.rows,
        [TABLE_HISTOGRAMS] = bpf->maps.histograms,
    };

    fiber_table_init(&loader->fibers, bpf_map__fd(bpf->maps.fibers),
                     bpf_map__fd(bpf->maps.more_fibers_slot));
    loader->targets = map_array(loader, bpf->maps.targets);
    for (enum table_id id = 0; id < TABLES; id++) {
        void *records = map_array(loader, maps[id]);
        if (!records || !loader->targets)
            return host_fail(error, "map the BPF tables", errno);
        table_init(&loader->tables[id], records, bpf_map__value_size(maps[id]),
                   bpf_map__max_entries(maps[id]), &bpf->bss->pools[id]);
    }
    return 0;
}

static int start_listening(struct loader *loader, bool holds, struct error *error)
{
    struct fiberprof_bpf *bpf = loader->bpf;
    struct guard_options guarded = {bpf_map__fd(bpf->maps.alarm), holds ? loader_holds(loader) : -1,
                                    &bpf->bss->are_holds_suspended};

    loader->doorbell = doorbell_open(bpf_map__fd(bpf->maps.doorbell), error);
    if (loader->doorbell)
        loader->guard = guard_start(&guarded, error);
    if (loader->guard)
        loader->hooks =
            hooks_open(bpf, loader->guard, loader->targets, loader->target_capacity, error);
    return loader->hooks ? 0 : -1;
}

struct loader *loader_open(const struct loader_options *options, struct error *error)
{
    if (host_prepare_to_load(error) < 0 || (options->probes && host_check_uprobes(error) < 0))
        return NULL;

    struct loader *loader = xcalloc(1, sizeof *loader);
    pthread_mutex_init(&loader->targets_lock, NULL);
    loader->is_shared = options->is_shared;
    loader->has_multi_links = host_has_multi_uprobes();
    loader->target_capacity = options->targets < TARGETS_MAX ? options->targets + 1 : TARGETS_MAX;
    if (load(loader, options, error) < 0 || map_tables(loader, error) < 0 ||
        start_listening(loader, options->holds, error) < 0) {
        loader_close(loader);
        return NULL;
    }
    return loader;
}

static void close_visitors(struct visitors *visitors)
{
    bpf_link__destroy(visitors->thread_scan);
    bpf_link__destroy(visitors->fiber_scan);
    *visitors = (struct visitors){0};
}

void loader_close(struct loader *loader)
{
    if (!loader)
        return;
    for (uint32_t index = 0; index < TARGETS_MAX; index++)
        close_visitors(&loader->visitors[index]);
    for (enum table_id id = 0; id < TABLES; id++)
        table_release(&loader->tables[id]);
    vec_each (mapping, &loader->mappings)
        munmap(mapping->address, mapping->size);
    free(loader->mappings.items);
    fiber_table_release(&loader->fibers);
    hooks_close(loader->hooks);
    guard_stop(loader->guard);
    doorbell_close(loader->doorbell);
    fiberprof_bpf__destroy(loader->bpf);
    free(loader);
}

struct fiberprof_bpf *loader_bpf(struct loader *loader)
{
    return loader->bpf;
}

/* tick_hook makes up for a miss at the next tick. */
uint64_t loader_misses(const struct loader *loader)
{
    return misses_count(loader->bpf->obj, loader->bpf->progs.tick_hook);
}

int loader_holds(const struct loader *loader)
{
    return bpf_map__fd(loader->bpf->maps.holds);
}

struct table *loader_table(struct loader *loader, enum table_id id)
{
    return &loader->tables[id];
}

struct fiber_table *loader_fibers(struct loader *loader)
{
    return &loader->fibers;
}

struct doorbell *loader_doorbell(struct loader *loader)
{
    return loader->doorbell;
}

struct guard *loader_guard(struct loader *loader)
{
    return loader->guard;
}

struct hooks *loader_hooks(struct loader *loader)
{
    return loader->hooks;
}

bool loader_has_multi_links(const struct loader *loader)
{
    return loader->has_multi_links;
}

bool loader_is_shared(const struct loader *loader)
{
    return loader->is_shared;
}

static struct probes probes_for(const struct loader *loader, const struct bpf_program *program,
                                pid_t pid, struct target *target)
{
    return (struct probes){.guard = loader->guard,
                           .program = bpf_program__fd(program),
                           .uses_multi_links = loader->has_multi_links,
                           .pid = pid,
                           .target = target};
}

struct probes loader_runtime_probes(const struct loader *loader, struct target *target, pid_t pid)
{
    return probes_for(loader, runtime_program(loader, target->settings.runtime), pid, target);
}

struct probes loader_ldso_probes(const struct loader *loader, pid_t pid)
{
    return probes_for(loader, loader->bpf->progs.ldso_hook, pid, NULL);
}

struct probes loader_empty_probes(const struct loader *loader, pid_t pid)
{
    return probes_for(loader, loader->bpf->progs.empty_probe, pid, NULL);
}

void loader_scan_threads(struct loader *loader, const struct target *target)
{
    iterator_run(loader->visitors[target->index].thread_scan);
}

/* It reads the target's memory, which can take any time, so no other target may wait for it. */
bool loader_scan_fibers(struct loader *loader, const struct target *target, bool in_turn,
                        struct fiber_scan *fiber_scan)
{
    struct fiber_scan *request = &loader->targets[target->index].fiber_scan;

    if (in_turn && atomic_exchange(&loader->is_turn_taken, true))
        return false;
    *request = *fiber_scan;
    iterator_run(loader->visitors[target->index].fiber_scan);
    *fiber_scan = *request;
    if (in_turn)
        loader->is_turn_taken = false;
    return true;
}

/* Goes round, so that a hit on a probe that is on its way out never meets a new owner. */
static struct target *free_target(struct loader *loader)
{
    for (uint32_t tried = 1; tried < loader->target_capacity; tried++) {
        loader->last_target = loader->last_target % (loader->target_capacity - 1) + 1;
        if (!loader->targets[loader->last_target].index) {
            loader->targets[loader->last_target].index = loader->last_target;
            return &loader->targets[loader->last_target];
        }
    }
    return NULL;
}

static int register_target(struct loader *loader, struct target *target, pid_t pid,
                           struct error *error)
{
    struct fiberprof_bpf *bpf = loader->bpf;
    struct visitors *visitors = &loader->visitors[target->index];

    visitors->thread_scan = iterator_attach(bpf->progs.thread_scan, pid);
    visitors->fiber_scan = iterator_attach(bpf->progs.fiber_scan, pid);
    struct bpf_link *introducer = visitors->thread_scan && visitors->fiber_scan
                                      ? iterator_attach(bpf->progs.introduce, pid)
                                      : NULL;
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
    bpf->bss->process_filter[target->kernel_tgid % PROCESS_FILTER_SIZE]++;
    return 0;
}

/* Threads are enrolled even before there is a reader to claim them, and just after. */
static void put_back_strays(struct loader *loader, uint32_t target)
{
    for (enum table_id id = 0; id < TABLES; id++) {
        for (uint32_t index; (index = table_claim(&loader->tables[id], target));)
            table_put_back(&loader->tables[id], target, index);
    }
}

struct target *loader_add_target(struct loader *loader, pid_t pid, enum hold_policy holds,
                                 int bell_fd, struct error *error)
{
    pthread_mutex_lock(&loader->targets_lock);
    struct target *target = free_target(loader);
    bool is_registered = false;

    if (target) {
        put_back_strays(loader, target->index);
        target->settings.holds = holds;
        doorbell_route(loader->doorbell, target->index, bell_fd);
        is_registered = register_target(loader, target, pid, error) == 0;
    }
    pthread_mutex_unlock(&loader->targets_lock);
    if (!target) {
        error_set(error, STATUS_FAILED, "cannot follow more than %u processes at once",
                  loader->target_capacity - 1);
        return NULL;
    }
    if (!is_registered) {
        loader_remove_target(loader, target);
        return NULL;
    }
    return target;
}

void loader_forget_group(struct loader *loader, const struct target *target,
                         const struct group_key *key)
{
    bpf_map_delete_elem(bpf_map__fd(loader->bpf->maps.group_by_key),
                        &(struct group_lookup){target->index, *key});
}

static void forget_groups(struct loader *loader, const struct target *target)
{
    int fd = bpf_map__fd(loader->bpf->maps.group_by_key);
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

void loader_remove_target(struct loader *loader, struct target *target)
{
    int by_tgid = bpf_map__fd(loader->bpf->maps.target_by_tgid);
    uint32_t owner = 0;

    hooks_drop_target(loader->hooks, target);
    forget_groups(loader, target);
    close_visitors(&loader->visitors[target->index]);

    pthread_mutex_lock(&loader->targets_lock);
    if (target->kernel_tgid) {
        /* After an exec, the process's next target has taken its place. */
        bpf_map_lookup_elem(by_tgid, &target->kernel_tgid, &owner);
        if (owner == target->index)
            bpf_map_delete_elem(by_tgid, &target->kernel_tgid);
        loader->bpf->bss->process_filter[target->kernel_tgid % PROCESS_FILTER_SIZE]--;
    }
    put_back_strays(loader, target->index);
    doorbell_route(loader->doorbell, target->index, 0);
    memset(target, 0, sizeof *target);
    pthread_mutex_unlock(&loader->targets_lock);
}
