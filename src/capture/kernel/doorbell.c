#include "capture/kernel/doorbell.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/eventfd.h>

#include "base/threads.h"
#include "capture/kernel/host.h"

/* A ring takes 16 bytes. With half of them in use, some may have found no room. */
#define CROWDED_RINGS (DOORBELL_BYTES / 16 / 2)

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

int doorbell_open(struct doorbell *doorbell, int map_fd, struct error *error)
{
    *doorbell = (struct doorbell){map_fd, ring_buffer__new(map_fd, take_ring, doorbell, NULL),
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    return doorbell->buffer ? 0 : host_fail(error, "map the BPF ring buffer", errno);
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
