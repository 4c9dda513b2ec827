#include "capture/kernel/fiber_table.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/threads.h"

#define FORGET_BATCH 2048

void fiber_table_release(struct fiber_table *table)
{
    threads_join(&table->grower);
    if (table->large)
        close(table->large);
}

static void *add_large(void *argument)
{
    struct fiber_table *table = argument;
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
    uint32_t zero = 0;

    pthread_setschedparam(pthread_self(), SCHED_OTHER, &(struct sched_param){0});
    int large = bpf_map_create(BPF_MAP_TYPE_HASH, "more_fibers", sizeof(struct fiber_key),
                               sizeof(struct fiber), MORE_FIBERS_MAX, &options);
    if (large > 0) {
        table->large = large;
        bpf_map_update_elem(table->slot, &zero, &large, BPF_ANY);
    }
    return NULL;
}

void fiber_table_grow(struct fiber_table *table)
{
    if (!atomic_exchange(&table->is_growing, true))
        table->is_growing = threads_start(&table->grower, add_large, table) == 0;
}

void fiber_table_forget(struct fiber_table *table, const struct target *target, uint64_t id)
{
    struct fiber_key key = {target->index, id};

    if (bpf_map_delete_elem(table->small, &key) < 0 && table->large)
        bpf_map_delete_elem(table->large, &key);
}

bool fiber_table_forget_unlisted(struct fiber_table *table, const struct target *target,
                                 struct fiber_cursor *cursor)
{
    AUTO_FREE struct fiber_key *keys = xcalloc(FORGET_BATCH, sizeof *keys);
    AUTO_FREE struct fiber *fibers = xcalloc(FORGET_BATCH, sizeof *fibers);
    int fd = cursor->is_in_large ? table->large : table->small;
    uint32_t count = FORGET_BATCH, doomed = 0;
    int result =
        bpf_map_lookup_batch(fd, &cursor->bucket, &cursor->bucket, keys, fibers, &count, NULL);

    for (uint32_t i = 0; i < count && (result == 0 || result == -ENOENT); i++) {
        if (keys[i].target == target->index && !fibers[i].row)
            keys[doomed++] = keys[i];
    }
    /* A batch stops at a key that BPF has deleted meanwhile. */
    for (uint32_t done = 0; done < doomed; done += count + 1) {
        count = doomed - done;
        bpf_map_delete_batch(fd, keys + done, &count, NULL);
    }
    if (result == 0 || cursor->is_in_large || !table->large)
        return result == 0;
    *cursor = (struct fiber_cursor){.is_in_large = true};
    return true;
}
