#include "runtimes/jvm/hotspot/threads.h"

#include <string.h>

#include "runtimes/jvm/hotspot/classes.h"
#include "runtimes/jvm/hotspot/heap.h"

#define MAX_THREADS 65536
#define ATTEMPTS 4

/* The offset of `_osthread`, which JDK 25 moved to the base class; or -1. */
static int64_t find_os_thread(const struct hotspot *vm)
{
    int64_t offset = hotspot_offset(vm, "JavaThread::_osthread");

    return offset >= 0 ? offset : hotspot_offset(vm, "Thread::_osthread");
}

static bool read_list(const struct hotspot *vm, uint64_t list, hotspot_threads *threads)
{
    int64_t os_thread_offset = find_os_thread(vm);
    uint32_t count;

    if (!list || os_thread_offset < 0 ||
        !hotspot_member(vm, list, "ThreadsList::_length", &count, sizeof count) ||
        count > MAX_THREADS)
        return false;

    AUTO_FREE uint64_t *addresses = xcalloc(count + 1, sizeof *addresses);
    bool is_read = hotspot_read(vm, hotspot_follow(vm, list, "ThreadsList::_threads"), addresses,
                                count * sizeof *addresses);

    for (uint32_t i = 0; is_read && i < count; i++) {
        uint64_t os_thread = hotspot_pointer(vm, addresses[i] + os_thread_offset);
        uint32_t tid;

        if (os_thread && hotspot_member(vm, os_thread, "OSThread::_thread_id", &tid, sizeof tid) &&
            tid)
            *vec_push(threads) = (struct hotspot_thread){addresses[i], tid};
    }
    return is_read;
}

hotspot_threads hotspot_threads_read(const struct hotspot *vm)
{
    uint64_t current = hotspot_address(vm, "ThreadsSMRSupport::_java_thread_list");
    hotspot_threads threads = {0};

    /* A ThreadsList is immutable: the JVM replaces it, and then frees the old one. */
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t list = hotspot_pointer(vm, current);

        if (read_list(vm, list, &threads) && hotspot_pointer(vm, current) == list)
            break;
        threads.count = 0;
    }
    return threads;
}

uint64_t hotspot_threads_tid(const hotspot_threads *threads, uint64_t java_thread)
{
    vec_each (thread, threads)
        if (thread->address == java_thread)
            return thread->inner_tid;
    return 0;
}

uint64_t hotspot_thread_object(const struct hotspot *vm, uint64_t java_thread)
{
    return hotspot_handle(vm, hotspot_follow(vm, java_thread, "JavaThread::_threadObj"));
}

uint64_t hotspot_thread_pointer(const struct hotspot *vm, uint64_t java_thread)
{
    uint64_t os_thread = hotspot_pointer(vm, java_thread + find_os_thread(vm));

    return THREAD_POINTER_OF_PTHREAD(hotspot_follow(vm, os_thread, "OSThread::_pthread_id"));
}

uint64_t hotspot_find_thread_class(const struct hotspot *vm, const char *wanted)
{
    AUTO_FREE hotspot_threads threads = hotspot_threads_read(vm);
    char name[HOTSPOT_NAME_BYTES];

    vec_each (thread, &threads) {
        uint64_t klass = hotspot_class_of(vm, hotspot_thread_object(vm, thread->address));

        if (hotspot_class_name(vm, klass, name, sizeof name) && strcmp(name, wanted) == 0)
            return klass;
    }
    return 0;
}
