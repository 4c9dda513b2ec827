#include "capture/kernel/ring.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/threads.h"

#define DRAIN_EVERY_MS 40

struct queued {
    struct queued *next;
    size_t size;
    uint64_t record[];
};

struct ring {
    struct ring_buffer *buffer;
    ring_consumer *consume;
    void *context;
    int stop_fd;
    pthread_t drainer, consumer;

    pthread_mutex_t lock; /* over the rest, and over reading `buffer` */
    pthread_cond_t has_news;
    struct queued *first, **end;
    size_t queued_bytes, queue_bytes_max;
    bool is_full;
    struct loss_record *loss; /* if that is the last in the queue */
    struct ring_drops drops;
    bool is_closing;
};

static void *enqueue(struct ring *ring, const void *record, size_t size)
{
    struct queued *queued = xcalloc(1, sizeof *queued + size);

    queued->size = size;
    memcpy(queued->record, record, size);
    *ring->end = queued;
    ring->end = &queued->next;
    ring->queued_bytes += size;
    ring->loss = NULL;
    return queued->record;
}

static void drop(struct ring *ring, const struct record_header *record)
{
    struct loss_record none = {.header = {RECORD_LOSS, record->image, record->time_ns}};

    if (!ring->loss)
        ring->loss = enqueue(ring, &none, sizeof none);
    ring->loss->records++;
    ring->loss->samples += record->kind == RECORD_SAMPLE;
    ring->drops.records++;
}

static int take(void *context, void *record, size_t size)
{
    struct ring *ring = context;
    bool is_closing = ((const struct record_header *)record)->kind == RECORD_STAY_END;

    /* As in BPF, the last eighth is for the records that end a stay. Once full, the queue empties
     * by half, which leaves few long holes in place of many short ones. */
    ring->is_full = ring->queued_bytes >= ring->queue_bytes_max / 8 * (ring->is_full ? 4 : 7);
    if (is_closing ? ring->queued_bytes < ring->queue_bytes_max : !ring->is_full)
        enqueue(ring, record, size);
    else if (is_closing)
        ring->drops.closing_records++;
    else
        drop(ring, record);
    return 0;
}

void ring_insert(struct ring *ring, const struct record_header *record, size_t size)
{
    SCOPED_LOCK(&ring->lock);
    ring_buffer__consume(ring->buffer);
    if (record)
        enqueue(ring, record, size);
    if (ring->first)
        pthread_cond_signal(&ring->has_news);
}

struct ring_drops ring_unqueued(struct ring *ring)
{
    SCOPED_LOCK(&ring->lock);
    return ring->drops;
}

static void *drain(void *argument)
{
    struct ring *ring = argument;
    struct pollfd sources[] = {{ring->stop_fd, POLLIN, 0},
                               {ring_buffer__epoll_fd(ring->buffer), POLLIN, 0}};

    while (!sources[0].revents) {
        poll(sources, ARRAY_SIZE(sources), DRAIN_EVERY_MS);
        ring_insert(ring, NULL, 0);
        /* The descriptor is ready as soon as one more record is there. Let a batch gather. */
        poll(sources, 1, DRAIN_EVERY_MS / 8);
    }
    return NULL;
}

static struct queued *dequeue(struct ring *ring)
{
    SCOPED_LOCK(&ring->lock);
    while (!ring->first && !ring->is_closing)
        pthread_cond_wait(&ring->has_news, &ring->lock);

    struct queued *queued = ring->first;
    if (queued) {
        ring->first = queued->next;
        ring->queued_bytes -= queued->size;
    }
    if (!ring->first) {
        ring->end = &ring->first;
        ring->loss = NULL;
    }
    return queued;
}

static void *hand_out(void *argument)
{
    struct ring *ring = argument;

    for (struct queued *queued; (queued = dequeue(ring)); free(queued))
        ring->consume(ring->context, (const void *)queued->record, queued->size);
    return NULL;
}

struct ring *ring_open(int map_fd, size_t queue_bytes, ring_consumer *consume, void *context,
                       struct error *error)
{
    struct ring *ring = xcalloc(1, sizeof *ring);

    *ring = (struct ring){.consume = consume,
                          .context = context,
                          .end = &ring->first,
                          .queue_bytes_max = queue_bytes,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .has_news = PTHREAD_COND_INITIALIZER};
    ring->stop_fd = eventfd(0, EFD_CLOEXEC);
    ring->buffer = ring->stop_fd < 0 ? NULL : ring_buffer__new(map_fd, take, ring, NULL);

    int code = ring->buffer ? threads_start(&ring->drainer, drain, ring) : errno;
    code = code ?: threads_start(&ring->consumer, hand_out, ring);
    if (code == 0)
        return ring;
    error_set(error, STATUS_FAILED, "cannot read the BPF ring buffer: %s; raise the limit",
              strerror(code));
    ring_close(ring, &(struct ring_drops){0});
    return NULL;
}

void ring_close(struct ring *ring, struct ring_drops *drops)
{
    if (ring->drainer) {
        eventfd_write(ring->stop_fd, 1);
        threads_join(&ring->drainer);
        ring_insert(ring, NULL, 0);
    }
    pthread_mutex_lock(&ring->lock);
    ring->is_closing = true;
    pthread_cond_signal(&ring->has_news);
    pthread_mutex_unlock(&ring->lock);
    threads_join(&ring->consumer);
    for (struct queued *queued; (queued = dequeue(ring));)
        free(queued);

    drops->records += ring->drops.records;
    drops->closing_records += ring->drops.closing_records;
    ring_buffer__free(ring->buffer);
    close(ring->stop_fd);
    free(ring);
}
