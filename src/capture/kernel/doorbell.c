#include "capture/kernel/doorbell.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/memory.h"
#include "base/threads.h"
#include "bpf/abi/tables.h"
#include "capture/kernel/host.h"

/* A ring takes 16 bytes. With half of them in use, some may have found no room. */
#define CROWDED_RINGS (DOORBELL_BYTES / 16 / 2)

struct doorbell {
    int map_fd;
    struct ring_buffer *buffer;
    pthread_mutex_t lock; /* so that no bell is rung once its route is gone */
    int bell_fds[TARGETS_MAX];
};

static void pass_on(struct doorbell *doorbell, uint32_t target)
{
    SCOPED_LOCK(&doorbell->lock);
    if (target < TARGETS_MAX && doorbell->bell_fds[target])
        eventfd_write(doorbell->bell_fds[target], 1);
}

static int take_ring(void *doorbell, void *target, size_t size)
{
    (void)size;
    pass_on(doorbell, *(const uint32_t *)target);
    return 0;
}

struct doorbell *doorbell_open(int map_fd, struct error *error)
{
    struct doorbell *doorbell = xcalloc(1, sizeof *doorbell);

    pthread_mutex_init(&doorbell->lock, NULL);
    doorbell->map_fd = map_fd;
    doorbell->buffer = ring_buffer__new(map_fd, take_ring, doorbell, NULL);
    if (doorbell->buffer)
        return doorbell;
    host_fail(error, "map the BPF ring buffer", errno);
    doorbell_close(doorbell);
    return NULL;
}

void doorbell_close(struct doorbell *doorbell)
{
    if (!doorbell)
        return;
    ring_buffer__free(doorbell->buffer);
    free(doorbell);
}

int doorbell_fd(const struct doorbell *doorbell)
{
    return doorbell->map_fd;
}

void doorbell_route(struct doorbell *doorbell, uint32_t target, int bell_fd)
{
    SCOPED_LOCK(&doorbell->lock);
    doorbell->bell_fds[target] = bell_fd;
}

void doorbell_answer(struct doorbell *doorbell)
{
    if (ring_buffer__consume(doorbell->buffer) < CROWDED_RINGS)
        return;
    for (uint32_t target = 0; target < TARGETS_MAX; target++)
        pass_on(doorbell, target);
}
