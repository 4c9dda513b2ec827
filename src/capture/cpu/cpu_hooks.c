#include "capture/cpu/cpu_hooks.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/priority.h"
#include "capture/kernel/host.h"
#include "capture/kernel/iterator.h"
#include "capture/kernel/objects.h"
#include "cpu_audit.skel.h"

#define SPARE_SLOTS 16384
#define READ_TRIES 100000

struct cpu_hooks {
    struct cpu_audit_bpf *bpf;
    struct audit_record *records;
    uint32_t capacity;
};

static void skip_absent_tracepoints(struct bpf_object *object)
{
    struct btf *kernel = btf__load_vmlinux_btf();
    struct bpf_program *program;

    if (!kernel)
        return;
    bpf_object__for_each_program(program, object)
    {
        const char *name = bpf_program__name(program);
        AUTO_FREE char *type = xasprintf("btf_trace_%s", name);

        /* Only the interrupts' programs are named after their tracepoints. */
        if (strcmp(strchr(bpf_program__section_name(program), '/') + 1, name) == 0)
            bpf_program__set_autoload(program,
                                      btf__find_by_name_kind(kernel, type, BTF_KIND_TYPEDEF) > 0);
    }
    btf__free(kernel);
}

/* 0 or a negative errno. */
static int start(struct cpu_hooks *hooks, pid_t pid)
{
    struct cpu_audit_bpf *bpf = hooks->bpf = cpu_audit_bpf__open();
    int result;

    if (!bpf)
        return -errno;
    bpf->rodata->target_pid = pid;
    bpf->rodata->capacity = hooks->capacity;
    bpf_map__set_max_entries(bpf->maps.records, hooks->capacity);
    bpf_map__set_max_entries(bpf->maps.slot_by_task, hooks->capacity);
    bpf_map__set_max_entries(bpf->maps.free_slots, hooks->capacity);
    skip_absent_tracepoints(bpf->obj);
    if ((result = cpu_audit_bpf__load(bpf)) < 0 || (result = cpu_audit_bpf__attach(bpf)) < 0)
        return result;

    void *records = mmap(NULL, hooks->capacity * sizeof *hooks->records, PROT_READ | PROT_WRITE,
                         MAP_SHARED, bpf_map__fd(bpf->maps.records), 0);
    if (records == MAP_FAILED)
        return -errno;
    hooks->records = records;
    if ((result = iterator_run(bpf_link__fd(bpf->links.find_threads))) < 0)
        return result;
    return bpf->data->kernel_tgid < 0 ? -ESRCH
                                      : iterator_run(bpf_link__fd(bpf->links.find_threads));
}

struct cpu_hooks *cpu_hooks_attach(pid_t pid, size_t thread_count, struct error *error)
{
    if (host_prepare_to_load(error) < 0)
        return NULL;

    struct cpu_hooks *hooks = xcalloc(1, sizeof *hooks);
    hooks->capacity = 2 * thread_count + SPARE_SLOTS;
    bool was_raised = priority_raise();
    int code = -start(hooks, pid);
    priority_restore(was_raised);
    if (code == 0)
        return hooks;

    cpu_hooks_free(hooks);
    if (code == ESRCH)
        error_set(error, STATUS_NO_PROCESS, "process %d ended before it could be measured", pid);
    else
        host_fail(error, "load the BPF programs", code);
    return NULL;
}

void cpu_hooks_free(struct cpu_hooks *hooks)
{
    if (!hooks)
        return;
    if (hooks->records)
        munmap(hooks->records, hooks->capacity * sizeof *hooks->records);
    cpu_audit_bpf__destroy(hooks->bpf);
    free(hooks);
}

struct cpu_hooks_status cpu_hooks_status(const struct cpu_hooks *hooks)
{
    const struct cpu_audit_bpf__bss *shared = hooks->bpf->bss;

    return (struct cpu_hooks_status){MIN(shared->slots_used, hooks->capacity),
                                     shared->has_queue_clock, shared->has_steal_clock,
                                     shared->has_irq_clock};
}

uint64_t cpu_hooks_lost_events(const struct cpu_hooks *hooks)
{
    return hooks->bpf->bss->lost_events + object_misses(hooks->bpf->obj);
}

struct audit_record cpu_hooks_read(const struct cpu_hooks *hooks, uint32_t slot)
{
    const struct audit_record *shared = &hooks->records[slot];
    struct audit_record copy;

    for (int try = 0; try < READ_TRIES; try++) {
        uint32_t version = __atomic_load_n(&shared->version, __ATOMIC_ACQUIRE);
        uint32_t state = __atomic_load_n(&shared->state, __ATOMIC_ACQUIRE);

        copy = *shared;
        atomic_thread_fence(memory_order_acquire);
        if (version % 2 == 0 && state == copy.state &&
            version == __atomic_load_n(&shared->version, __ATOMIC_RELAXED))
            break;
    }
    copy.name[sizeof copy.name - 1] = '\0';
    return copy;
}

void cpu_hooks_recycle(struct cpu_hooks *hooks, uint32_t slot)
{
    hooks->records[slot] = (struct audit_record){0};
    bpf_map_update_elem(bpf_map__fd(hooks->bpf->maps.free_slots), NULL, &slot, 0);
}
