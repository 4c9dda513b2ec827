#include "runtimes/jvm/loom/late_classes.h"

#include <string.h>

#include "runtimes/jvm/hotspot/search.h"
#include "runtimes/jvm/loom/jvm.h"

#define BOOT_CLASSES_MAX 100000
#define CONCURRENT "java/util/concurrent/"

/* A name that ends in $ matches any nested class. `other_field` is the name in other JDKs. */
static const struct {
    const char *name, *field, *other_field;
} wanted[JVM_LATE_CLASSES] = {
    /* An anonymous class, or in the first releases of JDK 21 a lambda. */
    [JVM_BODY] = {"java/lang/VirtualThread$VThreadContinuation$", "val$task", "arg$2"},
    {CONCURRENT "ThreadPerTaskExecutor$TaskRunner", "task", NULL},
    {CONCURRENT "ThreadPerTaskExecutor$ThreadBoundFuture", "callable", NULL},
    {CONCURRENT "FutureTask", "callable", NULL},
    {CONCURRENT "Executors$RunnableAdapter", "task", NULL},
    {CONCURRENT "StructuredTaskScope$SubtaskImpl", "task", NULL},
    {CONCURRENT "StructuredTaskScopeImpl$SubtaskImpl", "task", NULL},
    {CONCURRENT "ExecutorCompletionService$QueueingFuture", "callable", NULL},
    {CONCURRENT "ForkJoinTask$RunnableExecuteAction", "runnable", NULL},
    {CONCURRENT "ForkJoinTask$AdaptedRunnableAction", "runnable", NULL},
    {CONCURRENT "DelayScheduler$ScheduledForkJoinTask", "runnable", NULL},
    [JVM_CARRIER] = {"jdk/internal/misc/CarrierThread", "blocking", "compensating"},
    [JVM_POOL] = {CONCURRENT "ForkJoinPool", NULL, NULL},
    [JVM_QUEUE] = {CONCURRENT "ForkJoinPool$WorkQueue", NULL, NULL},
};

static bool is_named(const char *name, const char *pattern)
{
    size_t length = strlen(pattern);

    return strncmp(name, pattern, length) == 0 && (!name[length] || pattern[length - 1] == '$');
}

/* The loader lists its newest class first. Where two classes share a name, the newer is a scratch
 * copy made for a redefinition, so the last match wins. */
static void find_classes(struct jvm_runtime *jvm, uint64_t klass)
{
    uint64_t found[JVM_LATE_CLASSES] = {0}, newest = klass;
    char name[HOTSPOT_NAME_BYTES];

    for (int step = 0; klass && klass != jvm->newest_class && step < BOOT_CLASSES_MAX; step++) {
        uint64_t next = hotspot_follow(jvm->vm, klass, "Klass::_next_link");

        /* A class that has no name yet is read again at the next update. */
        if (!hotspot_class_name(jvm->vm, klass, name, sizeof name)) {
            newest = next;
            name[0] = '\0';
        }
        for (int i = 0; i < JVM_LATE_CLASSES; i++)
            found[i] = is_named(name, wanted[i].name) ? klass : found[i];
        klass = next;
    }
    jvm->newest_class = newest;
    for (int i = 0; i < JVM_LATE_CLASSES; i++)
        jvm->late_classes[i] = jvm->late_classes[i] ?: found[i];
}

/* 0 if the class has no such field, or is not loaded yet. */
static uint32_t offset_of(const struct hotspot *vm, uint64_t klass, const char *name,
                          const char *other_name, const char *type)
{
    int64_t offset = hotspot_field_offset(vm, klass, name, type);

    if (offset < 0 && other_name)
        offset = hotspot_field_offset(vm, klass, other_name, type);
    return offset > 0 && offset <= UINT16_MAX ? offset : 0;
}

static bool learn(const struct hotspot *vm, __u64 *field, uint64_t klass, const char *name,
                  const char *other_name, const char *type)
{
    uint32_t offset = *field ? 0 : offset_of(vm, klass, name, other_name, type);

    if (offset)
        *field = JVM_FIELD(klass, offset);
    return offset;
}

/* 0 if the class has no such int. */
static uint32_t constant_of(const struct hotspot *vm, uint64_t klass, const char *name)
{
    uint32_t value;

    return hotspot_static_value(vm, klass, name, "I", &value, sizeof value) ? value : 0;
}

static bool learn_queues(const struct hotspot *vm, const uint64_t *classes,
                         struct jvm_config *config)
{
    uint64_t carrier = classes[JVM_CARRIER], pool = classes[JVM_POOL], queue = classes[JVM_QUEUE];
    struct search search = {vm, NULL};

    if (config->idle_mask || !config->carrier_blocking || !pool || !queue)
        return false;
    config->carrier_queue = need_field(&search, carrier, "workQueue", "L");
    config->carrier_pool = need_field(&search, carrier, "pool", "L");
    config->pool_queues = need_field(&search, pool, "queues", "[");
    config->pool_ctl = need_field(&search, pool, "ctl", "J");
    config->queue_array = need_field(&search, queue, "array", "[");
    config->queue_base = need_field(&search, queue, "base", "I");
    config->queue_top = need_field(&search, queue, "top", "I");
    config->queue_phase = need_field(&search, queue, "phase", "I");
    if (!search.lacking && constant_of(vm, pool, "RC_SHIFT") == JVM_ACTIVE_SHIFT &&
        constant_of(vm, pool, "TC_SHIFT") == JVM_TOTAL_SHIFT)
        config->idle_mask = constant_of(vm, pool, "IDLE") ?: constant_of(vm, pool, "INACTIVE");
    return config->idle_mask;
}

bool jvm_late_classes_find(struct runtime *runtime)
{
    struct jvm_runtime *jvm = jvm_of(runtime);
    uint64_t loader = hotspot_follow(jvm->vm, runtime->config.jvm.virtual_thread_class,
                                     "Klass::_class_loader_data");
    uint64_t newest = hotspot_follow(jvm->vm, loader, "ClassLoaderData::_klasses");

    if (newest && newest != jvm->newest_class)
        find_classes(jvm, newest);
    return newest;
}

bool jvm_late_classes_update(struct runtime *runtime)
{
    const struct hotspot *vm = jvm_of(runtime)->vm;
    const uint64_t *classes = jvm_of(runtime)->late_classes;
    struct jvm_config *config = &runtime->config.jvm;
    bool has_learnt = false;

    jvm_late_classes_find(runtime);
    for (int i = 0; i < JVM_WRAPPERS; i++)
        has_learnt |= learn(vm, &config->wrappers[i], classes[i], wanted[i].field,
                            wanted[i].other_field, "L");
    has_learnt |= learn(vm, &config->body_vthread, classes[JVM_BODY], "val$vthread", "arg$1",
                        "Ljava/lang/VirtualThread;");
    has_learnt |= learn(vm, &config->carrier_blocking, classes[JVM_CARRIER],
                        wanted[JVM_CARRIER].field, wanted[JVM_CARRIER].other_field, "");
    return learn_queues(vm, classes, config) || has_learnt;
}
