#include "capture/ledger.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "capture/host.h"
#include "capture/sampler.h"
#include "capture/stacks.h"
#include "capture/tracer.h"
#include "capture/uprobe_link.h"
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
    bool has_multi_links;
    struct ring_buffer *doorbell;
    VEC(struct mapping) mappings;
    struct table tables[TABLES];
    struct target *targets;
    uint32_t target_capacity, last_target;
    struct visitors visitors[TARGETS_MAX];
    struct sampler *sampler;
    struct fiber_table fibers;
};

__attribute__((format(printf, 2, 0))) static int
print_if_debugging(enum libbpf_print_level level, const char *format, va_list args)
{
    return level == LIBBPF_WARN && getenv("FIBERPROF_DEBUG") ? vfprintf(stderr, format, args) : 0;
}

static int fail_kernel(struct error *error, const char *action, int code)
{
    if (code == EPERM)
        return fail(error, STATUS_HOST,
                    "cannot %s: %s; run with sudo, outside any user namespace or sandbox that "
                    "forbids BPF",
                    action, strerror(code));
    if (code == EMFILE || code == ENFILE || code == ENOMEM)
        return fail(error, STATUS_FAILED, "cannot %s: %s; raise the limit", action, strerror(code));
    return fail(error, STATUS_HOST,
                "cannot %s: %s; fiberprof needs Linux 6.1 or later with BPF tracing, and "
                "FIBERPROF_DEBUG=1 shows the kernel's reason",
                action, strerror(code));
}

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
    if (ledger->has_multi_links)
        bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_MULTI);
}

static int load(struct ledger *ledger, const struct ledger_options *options, struct error *error)
{
    struct fiberprof_bpf *bpf = ledger->bpf = fiberprof_bpf__open();
    if (!bpf)
        return fail_kernel(error, "open the BPF programs", errno);

    bpf->rodata->enabled_runtimes = options->runtimes;
    bpf_map__set_max_entries(bpf->maps.targets, ledger->target_capacity);
    stacks_configure(options->stacks, bpf);
    tracer_configure(options->tracer, bpf);
    bpf_program__set_autoload(bpf->progs.sample, options->samples);
    want_probe(ledger, bpf->progs.empty_probe, options->probes);
    want_probe(ledger, bpf->progs.loader_hook, options->holds);
    for (enum runtime_id id = 1; runtime_program(ledger, id); id++)
        want_probe(ledger, runtime_program(ledger, id),
                   options->probes && options->runtimes >> id & 1);

    int result = fiberprof_bpf__load(bpf);
    /* libbpf is done with its copy of the kernel's types, several megabytes. */
    malloc_trim(0);
    return result < 0 ? fail_kernel(error, "load the BPF programs", -result) : 0;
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
            return fail_kernel(error, "map the BPF tables", errno);
        table_init(&ledger->tables[id], records, bpf_map__value_size(maps[id]),
                   bpf_map__max_entries(maps[id]), &bpf->bss->pools[id]);
    }
    return 0;
}

static int ignore_ring(void *context, void *data, size_t size)
{
    (void)context, (void)data, (void)size;
    return 0;
}

static int attach_hook(struct bpf_program *program, struct bpf_link **link, struct error *error)
{
    if (!*link)
        *link = bpf_program__attach(program);
    return *link ? 0 : fail_kernel(error, "hook the kernel's scheduler", errno);
}

static int attach_lifecycle(struct ledger *ledger, struct error *error)
{
    struct fiberprof_bpf *bpf = ledger->bpf;

    ledger->doorbell = ring_buffer__new(bpf_map__fd(bpf->maps.doorbell), ignore_ring, NULL, NULL);
    if (!ledger->doorbell)
        return fail_kernel(error, "map the BPF ring buffer", errno);
    if (attach_hook(bpf->progs.fork_hook, &bpf->links.fork_hook, error) < 0 ||
        attach_hook(bpf->progs.tick_hook, &bpf->links.tick_hook, error) < 0 ||
        attach_hook(bpf->progs.exit_hook, &bpf->links.exit_hook, error) < 0)
        return -1;
    return attach_hook(bpf->progs.exec_hook, &bpf->links.exec_hook, error);
}

struct ledger *ledger_open(const struct ledger_options *options, struct error *error)
{
    if (host_check_privilege(error) < 0 || host_check_btf(error) < 0 ||
        (options->probes && host_check_uprobes(error) < 0))
        return NULL;

    struct ledger *ledger = xcalloc(1, sizeof *ledger);
    libbpf_set_print(print_if_debugging);
    ledger->has_multi_links = host_has_multi_uprobes();
    ledger->target_capacity = options->targets < TARGETS_MAX ? options->targets + 1 : TARGETS_MAX;
    if (load(ledger, options, error) < 0 || map_tables(ledger, error) < 0 ||
        attach_lifecycle(ledger, error) < 0) {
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
    sampler_close(ledger->sampler);
    ring_buffer__free(ledger->doorbell);
    fiberprof_bpf__destroy(ledger->bpf);
    free(ledger);
}

struct table *ledger_table(struct ledger *ledger, enum table_id id)
{
    return &ledger->tables[id];
}

bool ledger_has_multi_links(const struct ledger *ledger)
{
    return ledger->has_multi_links;
}

static struct probes probes_for(const struct ledger *ledger, const struct bpf_program *program,
                                pid_t pid, uint32_t target)
{
    return (struct probes){.program = bpf_program__fd(program),
                           .uses_multi_links = ledger->has_multi_links,
                           .pid = pid,
                           .target = target};
}

struct probes ledger_runtime_probes(const struct ledger *ledger, const struct target *target,
                                    pid_t pid)
{
    return probes_for(ledger, runtime_program(ledger, target->runtime), pid, target->index);
}

struct probes ledger_loader_probes(const struct ledger *ledger, pid_t pid)
{
    return probes_for(ledger, ledger->bpf->progs.loader_hook, pid, 0);
}

struct probes ledger_empty_probes(const struct ledger *ledger)
{
    return probes_for(ledger, ledger->bpf->progs.empty_probe, getpid(), 0);
}

int ledger_doorbell_fd(const struct ledger *ledger)
{
    return bpf_map__fd(ledger->bpf->maps.doorbell);
}

void ledger_answer_doorbell(struct ledger *ledger)
{
    ring_buffer__consume(ledger->doorbell);
}

static struct bpf_link *attach_visitor(struct bpf_program *program, pid_t pid)
{
    union bpf_iter_link_info info = {0};
    LIBBPF_OPTS(bpf_iter_attach_opts, options, .link_info = &info, .link_info_len = sizeof info);

    info.task.pid = pid;
    return bpf_program__attach_iter(program, &options);
}

static void visit(struct ledger *ledger, const struct target *target, const struct bpf_link *link)
{
    int fd = bpf_iter_create(bpf_link__fd(link));
    char nothing;

    if (fd < 0)
        return;
    ledger->bpf->bss->visited_target = target->index;
    while (read(fd, &nothing, 1) < 0 && (errno == EAGAIN || errno == EINTR))
        ;
    close(fd);
}

void ledger_sweep(struct ledger *ledger, const struct target *target)
{
    visit(ledger, target, ledger->visitors[target->index].sweep);
}

void ledger_census(struct ledger *ledger, const struct target *target, struct census *census)
{
    ledger->bpf->bss->census_request = *census;
    visit(ledger, target, ledger->visitors[target->index].census);
    *census = ledger->bpf->bss->census_request;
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

    visitors->sweep = attach_visitor(bpf->progs.sweep, pid);
    visitors->census = attach_visitor(bpf->progs.census, pid);
    if (!visitors->sweep || !visitors->census)
        return fail_kernel(error, "iterate over a process's threads", errno);

    ledger_sweep(ledger, target);
    if (!target->kernel_tgid)
        return fail(error, STATUS_NO_PROCESS, "process %d ended while we attached", pid);
    if (bpf_map_update_elem(bpf_map__fd(bpf->maps.target_by_tgid), &target->kernel_tgid,
                            &target->index, BPF_ANY) < 0) {
        target->kernel_tgid = 0;
        return fail_kernel(error, "register the target", errno);
    }
    bpf->bss->watched[target->kernel_tgid % WATCHED_SIZE]++;
    return 0;
}

struct target *ledger_add_target(struct ledger *ledger, pid_t pid, bool holds, struct error *error)
{
    struct target *target = free_target(ledger);

    if (!target) {
        error_set(error, STATUS_FAILED, "cannot follow more than %u processes at once",
                  ledger->target_capacity - 1);
        return NULL;
    }
    target->holds = holds;
    if (register_target(ledger, target, pid, error) < 0) {
        ledger_remove_target(ledger, target);
        return NULL;
    }
    return target;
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
    struct error ignored;

    ledger_follow_gaps(ledger, target, false, &ignored);
    ledger_sample(ledger, target, 0, &ignored);
    if (target->kernel_tgid) {
        /* After an exec, the process's next target has taken its place. */
        bpf_map_lookup_elem(by_tgid, &target->kernel_tgid, &owner);
        if (owner == target->index)
            bpf_map_delete_elem(by_tgid, &target->kernel_tgid);
        ledger->bpf->bss->watched[target->kernel_tgid % WATCHED_SIZE]--;
    }
    forget_groups(ledger, target);
    close_visitors(&ledger->visitors[target->index]);
    memset(target, 0, sizeof *target);
}

int ledger_follow_gaps(struct ledger *ledger, struct target *target, bool on, struct error *error)
{
    struct fiberprof_bpf *bpf = ledger->bpf;

    if (on) {
        if (attach_hook(bpf->progs.wakeup_hook, &bpf->links.wakeup_hook, error) < 0 ||
            attach_hook(bpf->progs.switch_hook, &bpf->links.switch_hook, error) < 0)
            return -1;
        target->gap_window++;
    }
    __atomic_store_n(&target->follows_gaps, on, __ATOMIC_SEQ_CST);

    for (uint32_t index = 1; index < ledger->target_capacity; index++) {
        if (ledger->targets[index].follows_gaps)
            return 0;
    }
    bpf_link__destroy(bpf->links.switch_hook);
    bpf_link__destroy(bpf->links.wakeup_hook);
    bpf->links.switch_hook = bpf->links.wakeup_hook = NULL;
    return 0;
}

int ledger_sample(struct ledger *ledger, struct target *target, int64_t period_ns,
                  struct error *error)
{
    if (period_ns) {
        if (!ledger->sampler)
            ledger->sampler = sampler_open(bpf_program__fd(ledger->bpf->progs.sample), error);
        if (!ledger->sampler)
            return -1;
        target->sample_period_ns = period_ns;
    }
    target->is_sampled = period_ns > 0;

    int64_t shortest_ns = 0;
    for (uint32_t index = 1; index < ledger->target_capacity; index++) {
        const struct target *other = &ledger->targets[index];
        if (other->is_sampled && (!shortest_ns || (int64_t)other->sample_period_ns < shortest_ns))
            shortest_ns = (int64_t)other->sample_period_ns;
    }
    if (shortest_ns)
        ledger->bpf->bss->timer_period_ns = shortest_ns;
    if (ledger->sampler)
        sampler_run(ledger->sampler, shortest_ns);
    return 0;
}

void ledger_jitter_samples(struct ledger *ledger)
{
    if (ledger->sampler)
        sampler_jitter(ledger->sampler);
}

int ledger_try_hooks(struct ledger *ledger, struct error *error)
{
    struct target nobody = {0};

    if (ledger_follow_gaps(ledger, &nobody, true, error) < 0)
        return -1;
    return ledger_sample(ledger, &nobody, 1, error);
}

struct fiber_table *ledger_fibers(struct ledger *ledger)
{
    return &ledger->fibers;
}
