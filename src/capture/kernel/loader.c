#include "capture/kernel/loader.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "capture/kernel/host.h"
#include "capture/kernel/uprobe_link.h"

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
    static const char *const names[TABLES] = {[TABLE_WORKERS] = "workers",
                                              [TABLE_GROUPS] = "groups",
                                              [TABLE_ROWS] = "rows",
                                              [TABLE_HISTOGRAMS] = "histograms"};
    const struct bpf_object *object = loader->objects.first;

    loader->fibers.small = object_map(object, "fibers");
    loader->fibers.slot = object_map(object, "more_fibers_slot");
    loader->holds = object_map(object, "holds");
    loader->globals = map_array(loader, bpf_object__find_map_by_name(object, ".data.globals"));
    loader->targets = map_array(loader, bpf_object__find_map_by_name(object, "targets"));
    for (enum table_id id = 0; id < TABLES; id++) {
        const struct bpf_map *map = bpf_object__find_map_by_name(object, names[id]);
        void *records = map_array(loader, map);

        if (!records || !loader->globals || !loader->targets)
            return host_fail(error, "map the BPF tables", errno);
        table_init(&loader->tables[id], records, bpf_map__value_size(map),
                   bpf_map__max_entries(map), &loader->globals->pools[id]);
    }
    return 0;
}

static int start_listening(struct loader *loader, struct error *error)
{
    const struct objects *objects = &loader->objects;
    struct guard_options guarded = {object_map(objects->first, "alarm"),
                                    objects->options.holds ? loader->holds : -1,
                                    &loader->globals->are_holds_suspended};

    if (doorbell_open(&loader->doorbell, object_map(objects->first, "doorbell"), error) == 0)
        loader->guard = guard_start(&guarded, error);
    loader->hooks = (struct hooks){objects, loader->globals, loader->guard, loader->targets,
                                   .lock = PTHREAD_MUTEX_INITIALIZER};
    return loader->guard ? 0 : -1;
}

struct loader *loader_open(const struct objects_options *options, enum runtime_id runtime,
                           struct error *error)
{
    if (host_prepare_to_load(error) < 0 || (options->probes && host_check_uprobes(error) < 0))
        return NULL;

    struct loader *loader = xcalloc(1, sizeof *loader);
    loader->objects =
        (struct objects){*options, uprobe_link_many_works(), .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_init(&loader->targets_lock, NULL);
    if (objects_load(&loader->objects, runtime, error) < 0 || map_tables(loader, error) < 0 ||
        start_listening(loader, error) < 0) {
        loader_close(loader);
        return NULL;
    }
    return loader;
}

void loader_close(struct loader *loader)
{
    if (!loader)
        return;
    for (enum table_id id = 0; id < TABLES; id++)
        table_release(&loader->tables[id]);
    vec_each (mapping, &loader->mappings)
        munmap(mapping->address, mapping->size);
    free(loader->mappings.items);
    fiber_table_release(&loader->fibers);
    sampler_close(loader->hooks.sampler);
    guard_stop(loader->guard);
    ring_buffer__free(loader->doorbell.buffer);
    objects_release(&loader->objects);
    free(loader);
}

struct probes loader_runtime_probes(const struct loader *loader, struct target *target, pid_t pid)
{
    int program = object_probe(loader->objects.by_runtime[target->settings.runtime]);

    return (struct probes){loader->guard, program, loader->objects.has_multi_links, pid,
                           .target = target};
}

struct probes loader_probes(const struct loader *loader, const char *program, pid_t pid)
{
    return (struct probes){loader->guard, object_program(loader->objects.first, program),
                           loader->objects.has_multi_links, .pid = pid};
}
