#include "runtimes/jvm/loom/layout.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "runtimes/jvm/hotspot/classes.h"
#include "runtimes/jvm/hotspot/heap.h"
#include "runtimes/jvm/hotspot/threads.h"
#include "runtimes/jvm/hotspot/zgc.h"
#include "runtimes/jvm/loom/entry.h"

/* More than the thread descriptor of glibc, or that of musl and its thread-specific data. */
#define DESCRIPTOR_WORDS 320
#define THREADS_COMPARED 12
/* Every JVM has started more threads than this by the time that it has booted. */
#define THREADS_AGREEING_MIN 3

/* Keeps the name of the first thing that it cannot find. */
struct search {
    const struct hotspot *vm;
    const char *lacking;
};

static uint64_t need(struct search *search, int64_t value, const char *name)
{
    if (value < 0 && !search->lacking)
        search->lacking = name;
    return value;
}

static uint32_t member(struct search *search, const char *name)
{
    return need(search, hotspot_offset(search->vm, name), name);
}

static uint32_t field(struct search *search, uint64_t klass, const char *name, const char *type)
{
    return need(search, hotspot_field_offset(search->vm, klass, name, type), name);
}

static uint32_t constant(struct search *search, const char *name)
{
    int64_t value;

    return need(search, hotspot_constant(search->vm, name, &value) ? value : -1, name);
}

static uint64_t system_class(struct search *search, const char *name)
{
    uint64_t klass = hotspot_find_class(search->vm, name);

    need(search, klass ? 0 : -1, name);
    return klass;
}

static void find_zgc(struct search *search, struct jvm_heap *heap)
{
    const struct zgc *zgc = hotspot_zgc(search->vm);
    bool is_x = zgc->prefix == 'X';

    heap->good_mask_at = zgc->good_mask_at;
    heap->offset_mask = zgc->offset_mask;
    heap->forwarding[0] = zgc->forwarding[ZGC_YOUNG];
    heap->forwarding[1] = zgc->forwarding[ZGC_OLD];
    heap->forwarding_start =
        member(search, is_x ? "XForwarding::_virtual" : "ZForwarding::_virtual");
    heap->forwarding_shift = member(search, is_x ? "XForwarding::_object_alignment_shift"
                                                 : "ZForwarding::_object_alignment_shift");
    heap->forwarding_length =
        member(search, is_x ? "XForwarding::_entries" : "ZForwarding::_entries");
    heap->forwarding_entries =
        need(search, hotspot_size(search->vm, is_x ? "XForwarding" : "ZForwarding"), "ZForwarding");
}

static void find_heap(struct search *search, struct jvm_heap *heap)
{
    const struct hotspot_heap *known = hotspot_heap(search->vm);
    uint8_t layout[4]; /* its third byte is the size of an array's header */
    bool has_layout = hotspot_member(search->vm, system_class(search, "[B"),
                                     "Klass::_layout_helper", layout, sizeof layout);

    *heap = (struct jvm_heap){
        .reference_base = known->reference_base,
        .class_base = known->class_base,
        .collector = known->collector,
        .reference_bytes = known->reference_bytes,
        .reference_shift = known->reference_shift,
        .class_offset = known->class_offset,
        .class_bytes = known->class_bytes,
        .class_drop_bits = known->class_drop_bits,
        .class_shift = known->class_shift,
        .array_length = known->array_length_offset,
        .array_bytes = need(search, has_layout ? layout[2] : -1, "Klass::_layout_helper"),
    };
    if (heap->collector >= JVM_ZGC_SINGLE)
        find_zgc(search, heap);
}

static void find_fields(struct search *search, struct jvm_config *config)
{
    uint64_t vthread = config->virtual_thread_class =
        system_class(search, "java/lang/VirtualThread");
    uint64_t string = config->string_class = system_class(search, "java/lang/String");
    uint64_t thread = hotspot_superclass(search->vm, vthread);
    uint64_t cont = system_class(search, "jdk/internal/vm/Continuation");

    config->java_thread_vthread = member(search, "JavaThread::_vthread");
    config->java_thread_pending_monitor = member(search, "JavaThread::_current_pending_monitor");
    config->java_thread_waiting_monitor = member(search, "JavaThread::_current_waiting_monitor");
    config->thread_tid = field(search, thread, "tid", "J");
    config->thread_name = field(search, thread, "name", "Ljava/lang/String;");
    config->thread_cont = field(search, thread, "cont", "L");
    config->vthread_cont = field(search, vthread, "cont", "L");
    config->vthread_state = field(search, vthread, "state", "I");
    config->cont_target = field(search, cont, "target", "L");
    config->cont_done = field(search, cont, "done", "Z");
    config->string_value = field(search, string, "value", "[B");
    config->string_coder = field(search, string, "coder", "B");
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
        uint64_t address =
            hotspot_static_address(jvm->vm, config->virtual_thread_class, states[i].name, "I");
        uint32_t value;

        if (!address || !hotspot_read(jvm->vm, address, &value, sizeof value) || !value ||
            value >= JVM_STATES)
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

    /* In pieces, since its mapping ends just after it. */
    for (size_t at = 0; at < DESCRIPTOR_WORDS &&
                        hotspot_read(vm, descriptor + at * sizeof *words, words, sizeof words);
         at += ARRAY_SIZE(words)) {
        for (size_t i = 0; i < ARRAY_SIZE(words); i++)
            counts[at + i] += words[i] == thread;
    }
}

/* A pthread_t is the thread pointer. Its descriptor has the JavaThread as thread-specific data, and
 * in glibc also, further on, as the argument of pthread_create, whose place it returns. */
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
    config->java_thread_object = member(search, "JavaThread::_threadObj");
    config->java_thread_state = member(search, "JavaThread::_thread_state");
    config->blocked_in_vm = constant(search, "_thread_blocked");
    need(search, (int64_t)threads->count - 1, "its list of threads");
    /* The first is the main thread or the Reference Handler, and both are plain JavaThreads. */
    if (threads->count)
        config->java_thread_vtable = hotspot_pointer(search->vm, threads->items[0].address);
    return find_thread_pointer_slots(search, config, threads);
}

/* An entry is a frame, so each thread's must be null or on its stack. */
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

static void find_thread_parts(struct search *search, struct jvm_runtime *jvm)
{
    struct jvm_config *config = &jvm->runtime.config.jvm;
    hotspot_threads threads = hotspot_threads_read(jvm->vm);
    int64_t entry = hotspot_offset(jvm->vm, "JavaThread::_cont_entry");

    if (entry < 0)
        entry = jvm_find_entry_offset(jvm->vm);
    jvm->tls_start_argument = find_threads(search, config, &threads);
    config->java_thread_entry =
        need(search, is_entry(jvm->vm, &threads, entry) ? entry : -1, "JavaThread::_cont_entry");
    jvm->thread_new = constant(search, "_thread_new");
    free(threads.items);
}

int jvm_layout_find(struct jvm_runtime *jvm, struct error *error)
{
    struct search search = {jvm->vm, NULL};

    find_heap(&search, &jvm->runtime.config.jvm.heap);
    find_fields(&search, &jvm->runtime.config.jvm);
    find_states(&search, jvm);
    find_thread_parts(&search, jvm);
    return search.lacking ? fail(error, STATUS_NO_RUNTIME, "%s", search.lacking) : 0;
}

int jvm_layout_find_threads(const struct hotspot *vm, struct jvm_config *config,
                            struct error *error)
{
    struct search search = {vm, NULL};
    hotspot_threads threads = hotspot_threads_read(vm);

    find_heap(&search, &config->heap);
    find_threads(&search, config, &threads);
    free(threads.items);
    return search.lacking ? fail(error, STATUS_NO_RUNTIME, "%s", search.lacking) : 0;
}
