#include "capture/kernel/objects.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/priority.h"
#include "base/threads.h"
#include "base/verbose.h"
#include "capture/kernel/embedded.h"
#include "capture/kernel/host.h"
#include "capture/kernel/parallel_load.h"
#include "capture/kernel/uprobe_link.h"

#define RING_BYTES_MIN (4U << 20)
#define RING_BYTES_MAX (64U << 20)
#define RING_BYTES_PER_CPU (1U << 20)

/* Attached for as long as the objects are loaded. */
static const char *const standing_hooks[] = {"fork_hook", "exit_hook", "exec_hook"};

static struct bpf_program *find_probe(const struct bpf_object *object)
{
    char name[32];

    snprintf(name, sizeof name, "%s_probe", bpf_object__name(object));
    return bpf_object__find_program_by_name(object, name);
}

static void choose_programs(const struct objects *objects, struct bpf_object *object,
                            bool has_runtime)
{
    const struct objects_options *options = &objects->options;
    bool is_first = !objects->first;
    const struct {
        const char *name; /* NULL: the runtime's probe */
        bool is_wanted;
    } programs[] = {
        {"fork_hook", is_first},
        {"exec_hook", is_first},
        {"introduce", is_first},
        {"empty_probe", is_first && options->probes},
        {"ldso_hook", is_first && options->holds},
        {"exit_hook", true},
        {"thread_scan", true},
        {"fiber_scan", has_runtime},
        {"offcpu_scan", has_runtime && options->samples},
        {"switch_hook", has_runtime && options->gaps},
        {"wakeup_hook", has_runtime && options->gaps && !objects->first_with_runtime},
        {"sample", has_runtime && options->samples},
        {"gap_stack_hook", options->bpf.stack_sources & STACKS_GAPS},
        {"stack_visit", options->bpf.stack_sources & (STACKS_GAPS | STACKS_PARKS)},
        {NULL, options->probes},
    };

    for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
        struct bpf_program *program =
            programs[i].name ? bpf_object__find_program_by_name(object, programs[i].name)
                             : find_probe(object);

        if (!program || !programs[i].is_wanted)
            continue;
        bpf_program__set_autoload(program, true);
        if (objects->has_multi_links && bpf_program__type(program) == BPF_PROG_TYPE_KPROBE)
            bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_MULTI);
    }
}

static void resize(struct bpf_object *object, const char *name, uint32_t entries)
{
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, name), entries);
}

static void size_maps(const struct objects_options *options, struct bpf_object *object)
{
    uint32_t ring_bytes = RING_BYTES_MIN, cpus = MAX(libbpf_num_possible_cpus(), 1);

    while (ring_bytes < MIN(RING_BYTES_MAX, RING_BYTES_PER_CPU * sysconf(_SC_NPROCESSORS_ONLN)))
        ring_bytes *= 2;
    resize(object, "targets", options->targets + 1);
    if (options->bpf.has_unrelated_targets) {
        resize(object, "workers", WORKERS_MAX * SHARED_SCALE);
        resize(object, "histograms", HISTOGRAMS_MAX * SHARED_SCALE);
    }
    if (options->bpf.trace_sections || options->bpf.stack_sources)
        resize(object, "ring", ring_bytes);
    if (options->bpf.stack_sources)
        resize(object, "stack_drafts", STACK_DRAFTS * MIN(cpus, STACK_DRAFT_CPUS));
}

/* An object keeps for itself its adapter's maps, its constants, and its other variables. */
static int reuse_maps(const struct bpf_object *first, struct bpf_object *object)
{
    struct bpf_map *map;
    int result = 0;

    bpf_object__for_each_map(map, object)
    {
        const char *name = bpf_map__name(map);
        bool is_own = bpf_map__is_internal(map) && strcmp(name, ".data.globals") != 0;

        if (result == 0 && !is_own && object_map(first, name) >= 0)
            result = bpf_map__reuse_fd(map, object_map(first, name));
    }
    return result;
}

/* See bpf/progs/handover.h. */
static int enter_handovers(const struct bpf_object *object, enum runtime_id runtime)
{
    struct bpf_program *program;
    int result = 0;

    bpf_object__for_each_program(program, object)
    {
        char name[32];
        int fd = bpf_program__fd(program);

        snprintf(name, sizeof name, "%ss", bpf_program__name(program));
        if (result == 0 && fd >= 0 && object_map(object, name) >= 0)
            result = bpf_map_update_elem(object_map(object, name), &runtime, &fd, BPF_ANY);
    }
    return result;
}

static int attach_standing_hooks(struct objects *objects, const struct bpf_object *object,
                                 struct error *error)
{
    for (size_t i = 0; i < ARRAY_SIZE(standing_hooks); i++) {
        int program = object_program(object, standing_hooks[i]);

        if (objects->links[i] > 0 || program < 0)
            continue;
        objects->links[i] = bpf_raw_tracepoint_open(NULL, program);
        if (objects->links[i] < 0)
            return host_fail(error, "hook the kernel's scheduler", errno);
        verbose("attached %s", standing_hooks[i]);
    }
    return 0;
}

static int load(struct objects *objects, enum runtime_id runtime, struct error *error)
{
    const struct load_options *options = &objects->options.bpf;
    size_t size;

    verbose("loading the BPF object for runtime %s", embedded_name(runtime));
    AUTO_FREE void *elf =
        embedded_unpack(runtime, options->trace_sections || options->stack_sources, &size);
    struct parallel_load load;
    int result = parallel_open(&load, elf, size, embedded_name(runtime));
    struct bpf_object *object = load.object;

    if (object) {
        choose_programs(objects, object, runtime != RUNTIME_NONE);
        size_maps(&objects->options, object);
        bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata.options"), options,
                                   sizeof *options);
        result = objects->first ? reuse_maps(objects->first, object) : 0;
    }
    result = parallel_load(&load, result);
    if (result == 0 && runtime != RUNTIME_NONE)
        result = enter_handovers(object, runtime);
    if (result < 0) {
        bpf_object__close(object);
        return host_fail(error, "load the BPF programs", -result);
    }
    if (!objects->first)
        objects->first = object;
    if (!objects->first_with_runtime && runtime != RUNTIME_NONE)
        objects->first_with_runtime = object;
    objects->by_runtime[runtime] = object;
    return 0;
}

int objects_load(struct objects *objects, enum runtime_id runtime, struct error *error)
{
    SCOPED_LOCK(&objects->lock);
    /* The first object is loaded beside other work, on a thread that is raised once awaited. */
    bool was_raised = objects->first && priority_raise();
    int result = objects->by_runtime[runtime] ? 0 : load(objects, runtime, error);

    priority_restore(was_raised);
    return result ?: attach_standing_hooks(objects, objects->by_runtime[runtime], error);
}

void objects_release(struct objects *objects)
{
    for (size_t i = 0; i < ARRAY_SIZE(standing_hooks); i++) {
        if (objects->links[i] > 0)
            close(objects->links[i]);
    }
    for (enum runtime_id runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        bpf_object__close(objects->by_runtime[runtime]);
}

uint64_t object_misses(const struct bpf_object *object)
{
    struct bpf_program *program;
    uint64_t count = 0;

    bpf_object__for_each_program(program, object)
    {
        struct bpf_prog_info info = {0};

        if (bpf_program__autoload(program) &&
            bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &(__u32){sizeof info}) == 0)
            count += info.recursion_misses;
    }
    return count;
}

uint64_t objects_misses(const struct objects *objects)
{
    uint64_t count = 0;

    for (enum runtime_id runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        count += objects->by_runtime[runtime] ? object_misses(objects->by_runtime[runtime]) : 0;
    return count;
}

int object_program(const struct bpf_object *object, const char *name)
{
    return bpf_program__fd(bpf_object__find_program_by_name(object, name));
}

int object_map(const struct bpf_object *object, const char *name)
{
    return bpf_object__find_map_fd_by_name(object, name);
}

int object_probe(const struct bpf_object *object)
{
    return bpf_program__fd(find_probe(object));
}
