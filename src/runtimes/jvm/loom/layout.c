#include "runtimes/jvm/loom/layout.h"

#include <sys/param.h>

#include "runtimes/jvm/hotspot/search.h"
#include "runtimes/jvm/hotspot/threads.h"
#include "runtimes/jvm/loom/entry.h"

/* More than the thread descriptor of glibc, or that of musl and its thread-specific data. */
#define DESCRIPTOR_WORDS 320
#define THREADS_COMPARED 12
/* Every JVM has started more threads than this by the time that it has booted. */
#define THREADS_AGREEING_MIN 3

static uint32_t need_member(struct search *search, const char *name)
{
    return need(search, hotspot_offset(search->vm, name), name);
}

static uint32_t need_constant(struct search *search, const char *name)
{
    int64_t value;

    return need(search, hotspot_constant(search->vm, name, &value) ? value : -1, name);
}

static void find_heap(struct search *search, struct jvm_heap *heap)
{
    uint8_t layout[4]; /* its third byte is the size of an array's header */
    bool has_layout = hotspot_member(search->vm, need_class(search, 0, "[B"),
                                     "Klass::_layout_helper", layout, sizeof layout);

    *heap = search->vm->heap;
    heap->array_bytes = need(search, has_layout ? layout[2] : -1, "Klass::_layout_helper");
}

static void find_fields(struct search *search, struct jvm_config *config)
{
    uint64_t vthread = config->virtual_thread_class =
        need_class(search, 0, "java/lang/VirtualThread");
    uint64_t string = config->string_class = need_class(search, 0, "java/lang/String");
    uint64_t thread = hotspot_superclass(search->vm, vthread);
    uint64_t cont = need_class(search, 0, "jdk/internal/vm/Continuation");

    config->java_thread_vthread = need_member(search, "JavaThread::_vthread");
    config->java_thread_pending_monitor =
        need_member(search, "JavaThread::_current_pending_monitor");
    config->java_thread_waiting_monitor =
        need_member(search, "JavaThread::_current_waiting_monitor");
    config->thread_tid = need_field(search, thread, "tid", "J");
    config->thread_name = need_field(search, thread, "name", "Ljava/lang/String;");
    config->thread_cont = need_field(search, thread, "cont", "L");
    config->vthread_cont = need_field(search, vthread, "cont", "L");
    config->vthread_state = need_field(search, vthread, "state", "I");
    config->cont_target = need_field(search, cont, "target", "L");
    config->cont_done = need_field(search, cont, "done", "Z");
    config->string_value = need_field(search, string, "value", "[B");
    config->string_coder = need_field(search, string, "coder", "B");
}

/* The states have been renumbered even within JDK 21, so they are read from the class. */
static void find_states(struct search *search, struct jvm_runtime *jvm)
{
    static const struct {
        const char *name, *word;
        enum phase phase; /* PHASE_CPU: it is pinned */
    } states[] = {
        {"STARTED", "started", PHASE_QUEUED},
        {"RUNNABLE", "runnable", PHASE_QUEUED},
        {"YIELDING", "yield", PHASE_QUEUED},
        {"YIELDED", "yield", PHASE_QUEUED},
        {"UNPARKED", "unparked", PHASE_QUEUED},
        {"UNBLOCKED", "unblocked", PHASE_QUEUED},
        {"PARKING", "park", PHASE_OTHER},
        {"PARKED", "park", PHASE_OTHER},
        {"TIMED_PARKING", "timed park", PHASE_OTHER},
        {"TIMED_PARKED", "timed park", PHASE_OTHER},
        {"BLOCKING", "monitor", PHASE_LOCK},
        {"BLOCKED", "monitor", PHASE_LOCK},
        {"WAITING", "Object.wait", PHASE_LOCK},
        {"WAIT", "Object.wait", PHASE_LOCK},
        {"TIMED_WAITING", "timed Object.wait", PHASE_LOCK},
        {"TIMED_WAIT", "timed Object.wait", PHASE_LOCK},
        {"PINNED", "pinned", PHASE_CPU},
        {"TIMED_PINNED", "pinned", PHASE_CPU},
    };
    struct jvm_config *config = &jvm->runtime.config.jvm;

    for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
        uint32_t value;

        if (!hotspot_static_value(jvm->vm, config->virtual_thread_class, states[i].name, "I",
                                  &value, sizeof value) ||
            !value || value >= JVM_STATES)
            continue;
        config->phases[value] = states[i].phase;
        config->pinned |= (uint32_t)(states[i].phase == PHASE_CPU) << value;
        jvm->runtime.wait_words[value] = states[i].word;
    }
    need(search, config->pinned ? 0 : -1, "VirtualThread.PINNED");
}

/* Counts the words of a thread's descriptor that hold the address of its JavaThread. */
static void count_self_references(const struct hotspot *vm, uint64_t thread, int *counts)
{
    uint64_t descriptor = hotspot_thread_pointer(vm, thread);
    uint64_t words[16];

    /* In pieces, since the descriptor's mapping ends just after it. */
    for (size_t at = 0; at < DESCRIPTOR_WORDS &&
                        hotspot_read(vm, descriptor + at * sizeof *words, words, sizeof words);
         at += ARRAY_SIZE(words)) {
        for (size_t i = 0; i < ARRAY_SIZE(words); i++)
            counts[at + i] += words[i] == thread;
    }
}

/* A pthread_t is the thread pointer, and points to the thread's descriptor. That holds the
 * JavaThread as thread-specific data, whose offset goes into `tls_java_thread`. glibc's also holds
 * it further on, as the argument of pthread_create, whose offset is returned. */
static uint32_t find_thread_pointer_slots(struct search *search, struct jvm_config *config,
                                          const hotspot_threads *threads)
{
    int counts[DESCRIPTOR_WORDS] = {0};
    size_t best = 0, last = 0;

    for (size_t i = 0; i < MIN(threads->count, THREADS_COMPARED); i++)
        count_self_references(search->vm, threads->items[i].address, counts);
    for (size_t i = 0; i < DESCRIPTOR_WORDS; i++) {
        if (counts[i] > counts[best])
            best = i;
        if (counts[i] >= THREADS_AGREEING_MIN)
            last = i;
    }
    config->tls_java_thread =
        need(search, counts[best] >= THREADS_AGREEING_MIN ? (int64_t)(best * sizeof(uint64_t)) : -1,
             "a thread's pointer to its JavaThread");
    return last * sizeof(uint64_t);
}

/* Returns what find_thread_pointer_slots() does. */
static uint32_t find_threads(struct search *search, struct jvm_config *config,
                             const hotspot_threads *threads)
{
    config->java_thread_object = need_member(search, "JavaThread::_threadObj");
    config->java_thread_state = need_member(search, "JavaThread::_thread_state");
    config->blocked_in_vm = need_constant(search, "_thread_blocked");
    need(search, (int64_t)threads->count - 1, "its list of threads");
    /* The first is the main thread or the Reference Handler, and both are plain JavaThreads. */
    if (threads->count)
        config->java_thread_vtable = hotspot_pointer(search->vm, threads->items[0].address);
    return find_thread_pointer_slots(search, config, threads);
}

/* A ContinuationEntry is a stack frame, so each thread's must be null or on its stack. */
static bool is_entry(const struct hotspot *vm, const hotspot_threads *threads, int64_t offset)
{
    if (offset < 0 || offset % 8 || offset >= hotspot_size(vm, "JavaThread"))
        return false;
    for (size_t i = 0; i < MIN(threads->count, THREADS_COMPARED); i++) {
        uint64_t thread = threads->items[i].address;
        uint64_t entry = hotspot_pointer(vm, thread + offset);
        uint64_t base = hotspot_follow(vm, thread, "JavaThread::_stack_base");

        if (entry && base && base - entry > hotspot_follow(vm, thread, "JavaThread::_stack_size"))
            return false;
    }
    return true;
}

const char *jvm_layout_find(struct jvm_runtime *jvm)
{
    struct jvm_config *config = &jvm->runtime.config.jvm;
    struct search search = {jvm->vm, NULL};
    int64_t entry = hotspot_offset(jvm->vm, "JavaThread::_cont_entry");

    find_heap(&search, &config->heap);
    find_fields(&search, config);
    find_states(&search, jvm);
    if (entry < 0)
        entry = jvm_find_entry_offset(jvm->vm);

    AUTO_FREE hotspot_threads threads = hotspot_threads_read(jvm->vm);
    jvm->tls_start_argument = find_threads(&search, config, &threads);
    config->java_thread_entry =
        need(&search, is_entry(jvm->vm, &threads, entry) ? entry : -1, "JavaThread::_cont_entry");
    jvm->thread_new = need_constant(&search, "_thread_new");
    return search.lacking;
}

const char *jvm_layout_find_threads(const struct hotspot *vm, struct jvm_config *config)
{
    struct search search = {vm, NULL};
    AUTO_FREE hotspot_threads threads = hotspot_threads_read(vm);

    find_heap(&search, &config->heap);
    find_threads(&search, config, &threads);
    return search.lacking;
}
