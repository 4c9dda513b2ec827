#include "runtimes/jvm/agent/schedulers.h"

#include <string.h>

#include "runtimes/jvm/agent/agent.h"
#include "runtimes/jvm/hotspot/classes.h"
#include "runtimes/jvm/hotspot/methods.h"
#include "runtimes/jvm/hotspot/threads.h"

#define CLASSES_MAX 4
#define MEMBERS_MAX 6
#define FIBER_ON "(Lscala/concurrent/ExecutionContext;Lcats/effect/IOFiber;)"

struct hooked_method {
    const char *name, *descriptor; /* a prefix of the descriptor is enough */
    const char *older_name;
};

struct hooked_class {
    const char *name;
    struct hooked_method methods[MEMBERS_MAX];
    const char *fields[MEMBERS_MAX], *constants[MEMBERS_MAX];
};

/* What VirtualThreads.java and CatsEffect.java retransform, and require of those classes. */
static const struct scheduler {
    const char *name; /* of the adapter */
    enum agent_support support;
    const char *guard;  /* a class that is loaded once the hooks are in place */
    const char *worker; /* a thread class, whose loader has the copy that is in use */
    struct hooked_class classes[CLASSES_MAX];
} schedulers[] = {
    {
        .name = "jvm",
        .support = AGENT_HOOKS,
        .guard = "fiberprof/agent/VirtualThreadsGuard",
        .classes =
            {
                {
                    .name = "java/lang/VirtualThread",
                    .methods = {{"mount", .descriptor = "("},
                                {"afterYield", .descriptor = "("},
                                {"afterDone", .descriptor = "()", .older_name = "afterTerminate"}},
                    .fields = {"state", "carrierThread", "cont"},
                    .constants = {"STARTED", "YIELDING", "PARKING"},
                },
                {.name = "sun/nio/ch/Poller", .methods = {{"poll", .descriptor = "(IJ"}}},
                {.name = "java/util/concurrent/ForkJoinPool$WorkQueue",
                 .fields = {"owner", "source"}},
            },
    },
    {
        .name = "cats-effect",
        .support = AGENT_HOOKS_AND_LISTS,
        .guard = "fiberprof/agent/CatsEffectGuard",
        .worker = "cats/effect/unsafe/WorkerThread",
        .classes =
            {
                {
                    .name = "cats/effect/IOFiber",
                    .methods = {{"run", .descriptor = "()"},
                                {"done", .descriptor = "("},
                                {"scheduleFiber", .descriptor = FIBER_ON},
                                {"rescheduleFiber", .descriptor = FIBER_ON},
                                {"scheduleOnForeignEC", .descriptor = FIBER_ON}},
                    .fields = {"resumeTag", "resumeIO", "tracingEvents"},
                },
                {
                    .name = "cats/effect/unsafe/WorkStealingThreadPool",
                    .methods = {{"transitionWorkerToParked", .descriptor = "("},
                                {"blockerThreadPrefix", .descriptor = "("}},
                },
                {.name = "cats/effect/unsafe/LocalQueue",
                 .methods = {{"stealInto", .descriptor = "("}, {"size", .descriptor = "()I"}}},
                {.name = "cats/effect/unsafe/ScalQueue", .methods = {{"poll", .descriptor = "("}}},
            },
    },
};

static const struct scheduler *scheduler_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(schedulers); i++)
        if (strcmp(schedulers[i].name, name) == 0)
            return &schedulers[i];
    return NULL;
}

enum agent_support agent_support_for(const char *name)
{
    return scheduler_named(name) ? scheduler_named(name)->support : AGENT_USELESS;
}

/* The name of a member that `klass` lacks, or NULL. */
static const char *find_missing_member(const struct hotspot *vm, uint64_t klass,
                                       const struct hooked_class *wanted)
{
    for (size_t i = 0; i < MEMBERS_MAX; i++) {
        const struct hooked_method *method = &wanted->methods[i];

        if (method->name && !hotspot_has_method(vm, klass, method->name, method->descriptor) &&
            !(method->older_name &&
              hotspot_has_method(vm, klass, method->older_name, method->descriptor)))
            return method->name;
        if (wanted->fields[i] && hotspot_field_offset(vm, klass, wanted->fields[i], "") < 0)
            return wanted->fields[i];
        if (wanted->constants[i] && !hotspot_has_static(vm, klass, wanted->constants[i], "I"))
            return wanted->constants[i];
    }
    return NULL;
}

int agent_check_scheduler(const struct hotspot *vm, const struct process *process, const char *name,
                          struct redefinition_loss *loss, struct error *error)
{
    const struct scheduler *scheduler = scheduler_named(name);
    uint64_t neighbour = scheduler->worker ? hotspot_find_thread_class(vm, scheduler->worker) : 0;
    uint64_t classes[CLASSES_MAX] = {0};

    if (hotspot_find_class(vm, scheduler->guard))
        return 0;
    if (!neighbour)
        neighbour = hotspot_find_class(vm, scheduler->classes[0].name);
    for (size_t i = 0; i < CLASSES_MAX && scheduler->classes[i].name; i++) {
        const struct hooked_class *wanted = &scheduler->classes[i];

        classes[i] = hotspot_find_class_beside(vm, neighbour, wanted->name);

        const char *missing = classes[i] ? find_missing_member(vm, classes[i], wanted) : NULL;
        if (missing)
            return fail(error, STATUS_FAILED,
                        "the methods of this version do not match: %s.%s was not found, so "
                        "nothing was loaded; upgrade fiberprof",
                        strrchr(wanted->name, '/') + 1, missing);
    }
    *loss = hotspot_redefinition_loss(vm, process, classes, CLASSES_MAX);
    return 0;
}
