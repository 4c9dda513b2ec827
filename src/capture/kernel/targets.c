#include "capture/kernel/targets.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "base/descriptors.h"
#include "base/threads.h"
#include "capture/kernel/host.h"
#include "capture/kernel/iterator.h"

static void close_scanners(struct scanners *scanners)
{
    close(scanners->threads ?: -1);
    close(scanners->fibers ?: -1);
    close(scanners->offcpu ?: -1);
    *scanners = (struct scanners){0};
}

void loader_scan_threads(struct loader *loader, const struct target *target)
{
    if (iterator_run(loader->scanners[target->index].threads) == 0)
        hooks_follow_cpus(&loader->hooks, &loader->targets[target->index]);
}

void loader_scan_offcpu(struct loader *loader, struct target *target, int64_t weight_ns)
{
    struct scanners *scanners = &loader->scanners[target->index];
    const struct bpf_object *object = loader->objects.by_runtime[target->settings.runtime];

    if (scanners->offcpu <= 0)
        scanners->offcpu = iterator_attach(object_program(object, "offcpu_scan"), scanners->pid);
    target->settings.offcpu_weight_ns = weight_ns;
    iterator_run(scanners->offcpu);
}

bool loader_scan_fibers(struct loader *loader, const struct target *target, bool in_turn,
                        struct fiber_scan *fiber_scan)
{
    struct fiber_scan *request = &loader->targets[target->index].fiber_scan;
    struct scanners *scanners = &loader->scanners[target->index];
    const struct bpf_object *object = loader->objects.by_runtime[target->settings.runtime];

    if (scanners->fibers <= 0)
        scanners->fibers = iterator_attach(object_program(object, "fiber_scan"), scanners->pid);
    if (scanners->fibers <= 0 || (in_turn && atomic_exchange(&loader->is_turn_taken, true)))
        return false;
    *request = *fiber_scan;
    iterator_run(scanners->fibers);
    *fiber_scan = *request;
    if (in_turn)
        loader->is_turn_taken = false;
    return true;
}

/* Round robin, so that a late hit of a closing probe finds no new target in the old one's slot. */
static struct target *free_target(struct loader *loader)
{
    for (uint32_t tried = 1; tried <= loader->objects.options.targets; tried++) {
        loader->last_target = loader->last_target % loader->objects.options.targets + 1;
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
    const struct bpf_object *object = loader->objects.first;
    struct scanners *scanners = &loader->scanners[target->index];

    scanners->threads = iterator_attach(object_program(object, "thread_scan"), pid);
    AUTO_CLOSE int introducer =
        scanners->threads < 0 ? -1 : iterator_attach(object_program(object, "introduce"), pid);
    if (introducer < 0)
        return host_fail(error, "iterate over a process's threads", errno);

    loader->globals->visited_target = target->index;
    int result = iterator_run(introducer);
    if (result < 0)
        return host_fail(error, "iterate over a process's threads", -result);
    if (!target->kernel_tgid)
        return fail(error, STATUS_NO_PROCESS, "process %d ended while we attached", pid);
    if (bpf_map_update_elem(object_map(loader->objects.first, "target_by_tgid"),
                            &target->kernel_tgid, &target->index, BPF_ANY) < 0) {
        target->kernel_tgid = 0;
        return host_fail(error, "register the target", errno);
    }
    loader->globals->process_filter[target->kernel_tgid % PROCESS_FILTER_SIZE]++;
    return 0;
}

/* BPF takes records for a target before its reader exists, and for a moment after it is freed. */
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
        doorbell_route(&loader->doorbell, target->index, bell_fd);
        is_registered = register_target(loader, target, pid, error) == 0;
    }
    pthread_mutex_unlock(&loader->targets_lock);
    if (!target)
        error_set(error, STATUS_FAILED, "cannot follow more than %u processes at once",
                  loader->objects.options.targets);
    else if (!is_registered)
        loader_remove_target(loader, target);
    return is_registered ? target : NULL;
}

int loader_set_runtime(struct loader *loader, const struct target *target, pid_t pid,
                       enum runtime_id runtime, struct error *error)
{
    struct scanners *scanners = &loader->scanners[target->index];

    if (objects_load(&loader->objects, runtime, error) < 0)
        return -1;

    const struct bpf_object *object = loader->objects.by_runtime[runtime];
    close_scanners(scanners);
    scanners->threads = iterator_attach(object_program(object, "thread_scan"), pid);
    scanners->pid = pid;
    return scanners->threads < 0 ? host_fail(error, "iterate over a process's threads", errno) : 0;
}

void loader_forget_group(struct loader *loader, const struct target *target,
                         const struct group_key *key)
{
    bpf_map_delete_elem(object_map(loader->objects.first, "group_by_key"),
                        &(struct group_lookup){target->index, *key});
}

static void forget_groups(struct loader *loader, const struct target *target)
{
    int fd = object_map(loader->objects.first, "group_by_key");
    AUTO_FREE VEC(struct group_lookup) own = {0};
    struct group_lookup key;

    for (void *last = NULL; bpf_map_get_next_key(fd, last, &key) == 0; last = &key) {
        if (key.target == target->index)
            *vec_push(&own) = key;
    }
    vec_each (lookup, &own)
        bpf_map_delete_elem(fd, lookup);
}

void loader_remove_target(struct loader *loader, struct target *target)
{
    int by_tgid = object_map(loader->objects.first, "target_by_tgid");
    uint32_t owner = 0;

    hooks_drop_target(&loader->hooks, target);
    forget_groups(loader, target);
    close_scanners(&loader->scanners[target->index]);

    SCOPED_LOCK(&loader->targets_lock);
    if (target->kernel_tgid) {
        /* After an exec, the process's next target has taken its place. */
        bpf_map_lookup_elem(by_tgid, &target->kernel_tgid, &owner);
        if (owner == target->index)
            bpf_map_delete_elem(by_tgid, &target->kernel_tgid);
        loader->globals->process_filter[target->kernel_tgid % PROCESS_FILTER_SIZE]--;
    }
    put_back_strays(loader, target->index);
    doorbell_route(&loader->doorbell, target->index, 0);
    memset(target, 0, sizeof *target);
}
