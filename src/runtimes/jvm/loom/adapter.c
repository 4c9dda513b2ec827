/* Virtual threads in an unmodified HotSpot JVM, read from its memory with no agent. */
#include <stdio.h>
#include <stdlib.h>

#include "runtimes/jvm/hotspot/heap.h"
#include "runtimes/jvm/hotspot/open.h"
#include "runtimes/jvm/hotspot/ref_path.h"
#include "runtimes/jvm/hotspot/threads.h"
#include "runtimes/jvm/loom/layout.h"
#include "runtimes/jvm/loom/list.h"
#include "runtimes/jvm/loom/names.h"

#define OLDEST_MAJOR 21
#define CONTINUATIONS_SYMBOL "JVM_RegisterContinuationMethods"

static void jvm_close(struct runtime *runtime)
{
    struct jvm_runtime *jvm = jvm_of(runtime);

    vec_each (known, &jvm->class_names)
        free(known->name);
    free(jvm->class_names.items);
    hotspot_frames_close(&jvm->walker);
    hotspot_close(jvm->vm);
}

static bool jvm_is_unused(struct runtime *runtime)
{
    return jvm_late_classes_find(runtime) && !jvm_of(runtime)->late_classes[JVM_BODY];
}

static uint64_t java_thread_at(const struct jvm_runtime *jvm, uint64_t slot)
{
    uint64_t thread = hotspot_pointer(jvm->vm, slot);

    return thread % 8 == 0 &&
                   hotspot_pointer(jvm->vm, thread) == jvm->runtime.config.jvm.java_thread_vtable
               ? thread
               : 0;
}

/* Any Java thread can be a carrier, since a scheduler is only an Executor. */
static bool jvm_locate_watchpoint(struct runtime *runtime, uint64_t thread_pointer,
                                  struct thread_site *site)
{
    const struct jvm_runtime *jvm = jvm_of(runtime);
    const struct jvm_config *config = &runtime->config.jvm;
    uint64_t own_slot = thread_pointer + config->tls_java_thread;
    uint64_t thread = java_thread_at(jvm, thread_pointer + jvm->tls_start_argument);
    uint64_t known = hotspot_pointer(jvm->vm, own_slot);
    uint32_t state;

    if (known)
        thread = java_thread_at(jvm, own_slot);
    if (!thread)
        return known;

    uint64_t carrier = jvm->late_classes[JVM_CARRIER];
    site->address = thread + config->java_thread_entry;
    site->is_worker =
        carrier && hotspot_class_of(jvm->vm, hotspot_thread_object(jvm->vm, thread)) == carrier;
    site->is_unstarted =
        hotspot_read(jvm->vm, thread + config->java_thread_state, &state, sizeof state) &&
        state == jvm->thread_new;
    return true;
}

static enum open_result jvm_open(struct runtime *runtime, const struct runtime_options *options,
                                 struct error *error)
{
    static const struct watchpoint_sites watchpoints = {jvm_locate_watchpoint, jvm_is_unused};
    struct jvm_runtime *jvm = jvm_of(runtime);
    const struct process *process = runtime->process;

    (void)options;
    if (hotspot_open(process, &jvm->vm, error) < 0)
        return OPEN_REFUSED;
    if (!jvm->vm)
        return hotspot_elf_symbol(process, CONTINUATIONS_SYMBOL) ? OPEN_STARTING : OPEN_ABSENT;
    if (jvm->vm->major < OLDEST_MAJOR) {
        error_set(error, STATUS_NO_RUNTIME,
                  "%s (pid %d) runs JDK %s, which has no virtual threads; they came with JDK %d",
                  process->command, process->pid, jvm->vm->version, OLDEST_MAJOR);
        return OPEN_ABSENT;
    }
    runtime->abilities = SHOWS_CURRENT_FIBER | SHOWS_QUEUES;
    runtime->watchpoints = &watchpoints;
    snprintf(runtime->version, sizeof runtime->version, "%s", jvm->vm->version);
    if (hotspot_flag_address(jvm->vm, "VMContinuations") &&
        !hotspot_flag(jvm->vm, "VMContinuations"))
        return fail(error, STATUS_NO_RUNTIME,
                    "this JVM runs each virtual thread on a thread of its own, so there are no "
                    "fibers; start it without -XX:-VMContinuations");

    const char *lacking = jvm_layout_find(jvm);
    if (lacking)
        return hotspot_refuse(jvm->vm, process, lacking, error);
    if (hotspot_is_untried(jvm->vm))
        runtime->newest_known = HOTSPOT_NEWEST_KNOWN;
    hotspot_frames_open(&jvm->walker, jvm->vm, runtime);
    jvm_late_classes_update(runtime);
    if (jvm_is_unused(runtime))
        runtime->remark = "this JVM has made no virtual thread yet, so there is nothing to report "
                          "until it does";
    return OPEN_DONE;
}

static bool jvm_name_worker(struct runtime *runtime, uint64_t thread_pointer, char *out,
                            size_t size)
{
    const struct jvm_runtime *jvm = jvm_of(runtime);
    const struct jvm_config *config = &runtime->config.jvm;
    int64_t epoch = hotspot_heap_epoch(jvm->vm);
    uint64_t thread = java_thread_at(jvm, thread_pointer + config->tls_java_thread);
    struct hotspot_ref_path path = {.vm = jvm->vm};
    uint64_t name =
        hotspot_ref_path_field(&path, hotspot_ref_path_thread(&path, thread), config->thread_name);

    return hotspot_ref_path_string(&path, name, out, size) && hotspot_ref_path_is_valid(&path) &&
           epoch >= 0 && epoch == hotspot_heap_epoch(jvm->vm);
}

static bool jvm_read_gc(struct runtime *runtime, struct gc_counters *counters)
{
    return hotspot_gc_stats_read(jvm_of(runtime)->vm, counters);
}

static size_t jvm_locate(struct runtime *runtime, uint64_t address, struct code_location *frames,
                         size_t capacity)
{
    return places_locate(jvm_of(runtime)->walker.places, address, frames, capacity);
}

static struct unwind_result jvm_unwind(struct runtime *runtime, const struct captured_stack *stack,
                                       uint64_t *addresses, size_t capacity)
{
    return walk_stack(&jvm_of(runtime)->walker, stack, addresses, capacity);
}

const struct adapter jvm_adapter = {
    .name = "jvm",
    .id = RUNTIME_jvm,
    .advice = &jvm_advice,
    .size = sizeof(struct jvm_runtime),
    .open = jvm_open,
    .close = jvm_close,
    .refresh = jvm_late_classes_update,
    .name_group = jvm_name_group,
    .name_worker = jvm_name_worker,
    .list = jvm_list,
    .unwind = jvm_unwind,
    .locate = jvm_locate,
    .read_gc = jvm_read_gc,
};
