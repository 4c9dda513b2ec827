#include "runtimes/jvm/loom/list.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "runtimes/jvm/hotspot/classes.h"
#include "runtimes/jvm/hotspot/heap.h"
#include "runtimes/jvm/hotspot/open.h"
#include "runtimes/jvm/hotspot/ref_path.h"
#include "runtimes/jvm/hotspot/threads.h"
#include "runtimes/jvm/loom/containers.h"
#include "runtimes/jvm/loom/frozen.h"
#include "runtimes/jvm/loom/names.h"

#define ATTEMPTS 5
#define PAUSE_WAIT_US 1000
#define PAUSE_WAITS_MAX 2000
#define QUEUE_MAX (1 << 20)
#define REFRESH_EVERY 256
/* How many of a parked thread's innermost frames explain_park() looks at. */
#define PARK_CALLERS_MAX 12
#define STATE_SUSPENDED (1 << 8) /* by a debugger */

struct lister {
    struct jvm_visitor visitor;
    struct jvm_runtime *jvm;
    struct listing *listing;
    struct jvm_frozen frozen;
    hotspot_threads threads;
    int64_t vthread_carrier, thread_eetop, epoch;
    uint32_t visits;
};

struct reading {
    uint32_t state;
    enum phase phase;
    uint64_t carrier; /* a JavaThread, or 0 */
    struct jvm_stack stack;
};

static uint64_t id_of(const struct jvm_runtime *jvm, uint64_t thread)
{
    const struct jvm_config *config = &jvm->runtime.config.jvm;
    uint64_t id;

    return hotspot_class_of(jvm->vm, thread) == config->virtual_thread_class &&
                   hotspot_value(jvm->vm, thread, config->thread_tid, &id, sizeof id)
               ? id
               : 0;
}

static uint64_t field_of(const struct hotspot *vm, uint64_t object, const char *name)
{
    return hotspot_reference(vm, object,
                             hotspot_field_offset(vm, hotspot_class_of(vm, object), name, ""));
}

/* Each task adapts a method reference, VirtualThread::runContinuation, which holds the thread. */
static bool read_queue(const struct jvm_runtime *jvm, uint64_t carrier,
                       struct listed_worker *worker)
{
    const struct hotspot *vm = jvm->vm;
    const struct jvm_config *config = &jvm->runtime.config.jvm;
    uint64_t queue = hotspot_reference(vm, carrier, config->carrier_queue);
    struct hotspot_array tasks;
    uint32_t base, top;

    if (!config->idle_mask ||
        !hotspot_array(vm, hotspot_reference(vm, queue, config->queue_array), &tasks) ||
        !hotspot_value(vm, queue, config->queue_base, &base, sizeof base) ||
        !hotspot_value(vm, queue, config->queue_top, &top, sizeof top) ||
        top - base > MIN(tasks.length, QUEUE_MAX))
        return false;

    uint64_t *ids = xcalloc(top - base + 1, sizeof *ids);
    worker->queue = ids;
    for (uint32_t i = base; i != top; i++) {
        uint64_t task = hotspot_element(vm, &tasks, i & (tasks.length - 1));
        uint64_t id = id_of(jvm, field_of(vm, field_of(vm, task, "runnable"), "arg$1"));

        /* With no id, the task has been taken meanwhile, or is a timeout of the scheduler's own. */
        if (id)
            ids[worker->queue_len++] = id;
    }
    return true;
}

/* False if the collector moved objects during the read, which must then be repeated. */
static bool list_worker(const struct lister *lister, const struct hotspot_thread *thread)
{
    const struct jvm_runtime *jvm = lister->jvm;
    const struct hotspot *vm = jvm->vm;
    int64_t epoch = hotspot_heap_epoch(vm);
    struct hotspot_ref_path path = {.vm = vm};
    uint64_t object = hotspot_ref_path_thread(&path, thread->address);
    uint64_t current = hotspot_follow(vm, thread->address, "JavaThread::_vthread");
    uint64_t carrier = jvm->late_classes[JVM_CARRIER];
    bool is_carrier = carrier && hotspot_class_of(vm, object) == carrier;
    uint64_t string = hotspot_ref_path_field(&path, object, jvm->runtime.config.jvm.thread_name);
    char name[GROUP_TEXT_MAX];
    struct listed_worker worker = {
        .tid = thread->inner_tid,
        .name = hotspot_ref_path_string(&path, string, name, sizeof name) ? name : NULL,
        .fiber = id_of(jvm, hotspot_handle(vm, current)),
    };

    worker.has_queue = is_carrier && read_queue(jvm, object, &worker);

    bool is_valid =
        hotspot_ref_path_is_valid(&path) && epoch >= 0 && epoch == hotspot_heap_epoch(vm);
    if (is_valid && (is_carrier || worker.fiber))
        lister->listing->add_worker(lister->listing, &worker);
    free((void *)worker.queue);
    return is_valid;
}

static void list_workers(const struct lister *lister)
{
    struct listing *listing = lister->listing;
    int waits = 0;

    listing->lacks_workers = !lister->threads.count;
    for (size_t i = 0; i < lister->threads.count && !listing->lacks_workers;) {
        if (list_worker(lister, &lister->threads.items[i]))
            i++;
        else if (waits++ < PAUSE_WAITS_MAX)
            usleep(PAUSE_WAIT_US);
        listing->lacks_workers = waits > PAUSE_WAITS_MAX || listing->must_stop(listing);
    }
}

/* PHASE_NONE for a thread that has not been started or has ended. */
static void read_thread(const struct lister *lister, uint64_t vthread, struct reading *reading)
{
    const struct hotspot *vm = lister->jvm->vm;
    const struct jvm_config *config = &lister->jvm->runtime.config.jvm;
    uint32_t state = 0;

    hotspot_value(vm, vthread, config->vthread_state, &state, sizeof state);
    reading->state = state &= ~(uint32_t)STATE_SUSPENDED;
    reading->phase = state && state < JVM_STATES ? config->phases[state] : PHASE_NONE;
    reading->carrier = 0;
    reading->stack.status = STACK_RUNNING;
    reading->stack.count = 0;
    if (reading->phase == PHASE_NONE)
        return;

    uint64_t cont = hotspot_reference(vm, vthread, config->vthread_cont);
    /* A thread sets its next state while it is still mounted, so having a carrier decides. */
    if (hotspot_value(vm, hotspot_reference(vm, vthread, lister->vthread_carrier),
                      lister->thread_eetop, &reading->carrier, sizeof reading->carrier))
        reading->phase = PHASE_CPU;
    if (reading->phase != PHASE_CPU)
        jvm_frozen_read(&lister->frozen, cont, &reading->stack);
    else if (reading->carrier && hotspot_pointer(vm, reading->carrier + config->java_thread_entry))
        jvm_frozen_read_mounted(&lister->frozen, cont, reading->carrier, &reading->stack);
}

static bool are_equal(const struct reading *first, const struct reading *second)
{
    return first->state == second->state && first->carrier == second->carrier &&
           first->stack.status == second->stack.status &&
           first->stack.count == second->stack.count &&
           memcmp(first->stack.frames, second->stack.frames,
                  first->stack.count * sizeof *first->stack.frames) == 0;
}

static void read_thread_consistently(const struct lister *lister, uint64_t vthread,
                                     struct reading *seen)
{
    struct reading again;

    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        read_thread(lister, vthread, seen);
        if (seen->stack.status == STACK_RUNNING)
            return;
        /* If code was unloaded since the last refresh, no compiled frame is trusted. */
        if (!attempt && seen->stack.status != STACK_COMPLETE) {
            jvm_frozen_refresh(&lister->frozen);
            continue;
        }
        read_thread(lister, vthread, &again);
        if (are_equal(seen, &again))
            return;
    }
    seen->stack.status = STACK_CHANGING;
    seen->stack.count = 0;
}

/* The JDK has one state for every park, so only its callers tell what a park is for. */
static enum phase explain_park(const struct jvm_runtime *jvm, const struct jvm_stack *stack)
{
    static const struct {
        const char *prefix;
        enum phase phase;
    } callers[] = {
        {"java.lang.VirtualThread.sleepNanos", PHASE_TIMER},
        {"sun.nio.ch.", PHASE_IO},
        {"java.util.concurrent.locks.AbstractQueued", PHASE_LOCK},
        {"java.util.concurrent.locks.StampedLock", PHASE_LOCK},
        {"java.util.concurrent.Exchanger", PHASE_CHANNEL},
        {"java.util.concurrent.LinkedTransferQueue", PHASE_CHANNEL},
        {"java.util.concurrent.SynchronousQueue", PHASE_CHANNEL},
    };
    struct code_location frames[PARK_CALLERS_MAX];
    size_t count = 0;

    for (size_t i = 0; i < stack->count && count < PARK_CALLERS_MAX; i++)
        count += places_locate(jvm->walker.places, stack->frames[i], frames + count,
                               PARK_CALLERS_MAX - count);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < ARRAY_SIZE(callers); j++) {
            if (strncmp(frames[i].function, callers[j].prefix, strlen(callers[j].prefix)) == 0)
                return callers[j].phase;
        }
    }
    return PHASE_OTHER;
}

static const char *reason_of(const struct jvm_runtime *jvm, const struct reading *seen)
{
    const struct jvm_config *config = &jvm->runtime.config.jvm;

    if (seen->phase == PHASE_QUEUED)
        return NULL;
    if (seen->phase != PHASE_CPU || config->pinned >> seen->state & 1)
        return jvm->runtime.wait_words[seen->state];
    if (seen->carrier &&
        (hotspot_pointer(jvm->vm, seen->carrier + config->java_thread_pending_monitor) ||
         hotspot_pointer(jvm->vm, seen->carrier + config->java_thread_waiting_monitor)))
        return "pinned at a monitor";
    return NULL;
}

static bool is_still_there(const struct jvm_runtime *jvm, uint64_t vthread, uint64_t id,
                           int64_t epoch)
{
    return id_of(jvm, vthread) == id && hotspot_heap_epoch(jvm->vm) == epoch;
}

/* A concurrent collector may move the string during a read, so read until two reads agree. */
static char *read_name_consistently(struct jvm_runtime *jvm, uint64_t vthread)
{
    char *name = jvm_name_thread(jvm, vthread);
    bool is_consistent = jvm->vm->heap.collector == JVM_MOVES_IN_PAUSES;

    for (int attempt = 0; attempt < ATTEMPTS && !is_consistent; attempt++) {
        char *again = jvm_name_thread(jvm, vthread);

        is_consistent = name && again ? strcmp(name, again) == 0 : name == again;
        free(name);
        name = again;
    }
    return name;
}

static bool list_thread(struct jvm_visitor *visitor, uint64_t vthread, uint64_t id, int64_t epoch)
{
    struct lister *lister = (struct lister *)visitor;
    struct jvm_runtime *jvm = lister->jvm;
    struct reading seen;

    if (lister->visits++ % REFRESH_EVERY == 0 || epoch != lister->epoch)
        jvm_frozen_refresh(&lister->frozen);
    lister->epoch = epoch;
    read_thread_consistently(lister, vthread, &seen);
    if (seen.phase == PHASE_NONE)
        return is_still_there(jvm, vthread, id, epoch);

    AUTO_FREE char *name = read_name_consistently(jvm, vthread);
    struct listed_fiber fiber = {
        .id = id,
        .worker_tid = hotspot_threads_tid(&lister->threads, seen.carrier),
        .phase = seen.phase == PHASE_OTHER ? explain_park(jvm, &seen.stack) : seen.phase,
        .reason = reason_of(jvm, &seen),
        .name = name,
        .stack_status = seen.stack.status,
        .frames = seen.stack.frames,
        .frame_count = seen.stack.count,
    };

    if (!is_still_there(jvm, vthread, id, epoch))
        return false;
    lister->listing->add_fiber(lister->listing, &fiber);
    return true;
}

int jvm_list(struct runtime *runtime, struct listing *listing, struct error *error)
{
    struct jvm_runtime *jvm = jvm_of(runtime);
    uint64_t vthread = runtime->config.jvm.virtual_thread_class;
    struct lister lister = {
        .visitor = {list_thread},
        .jvm = jvm,
        .listing = listing,
        .frozen = jvm_frozen_find(&jvm->walker),
        .vthread_carrier = hotspot_field_offset(jvm->vm, vthread, "carrierThread", "L"),
        .thread_eetop = hotspot_field_offset(jvm->vm, vthread, "eetop", "J"),
    };

    if (lister.vthread_carrier < 0 || lister.thread_eetop < 0)
        return hotspot_refuse(jvm->vm, runtime->process, "a virtual thread's carrier", error);
    lister.threads = hotspot_threads_read(jvm->vm);
    list_workers(&lister);

    int64_t left_out = jvm_each_thread(jvm, &lister.visitor, listing);
    listing->unread_fibers = left_out < 0 ? LISTED_UNKNOWN : (uint64_t)left_out;
    free(lister.threads.items);
    return 0;
}
