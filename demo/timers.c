#include "timers.h"

#include <stdatomic.h>

#include "support.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct fiber **heap;
static size_t count, capacity;
static _Atomic int64_t next_ns = NEVER; /* read without the lock */

bool timers_add(struct fiber *fiber)
{
    pthread_mutex_lock(&lock);
    if (count == capacity) {
        capacity = capacity ? 2 * capacity : 64;
        heap = must(reallocarray(heap, capacity, sizeof(struct fiber *)));
    }

    size_t at = count++;
    for (; at > 0 && heap[(at - 1) / 2]->wake_ns > fiber->wake_ns; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = fiber;
    next_ns = heap[0]->wake_ns;
    pthread_mutex_unlock(&lock);
    return at == 0;
}

int64_t timers_next_ns(void)
{
    return next_ns;
}

static void remove_first(void)
{
    struct fiber *last = heap[--count];
    size_t at = 0;

    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && heap[child + 1]->wake_ns < heap[child]->wake_ns)
            child++;
        if (heap[child]->wake_ns >= last->wake_ns)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    next_ns = count ? heap[0]->wake_ns : NEVER;
}

struct fiber *timers_take(int64_t time_ns)
{
    struct fiber *due = NULL;

    if (next_ns > time_ns)
        return NULL;
    pthread_mutex_lock(&lock);
    if (next_ns <= time_ns) {
        due = heap[0];
        remove_first();
    }
    pthread_mutex_unlock(&lock);
    return due;
}
