#include "target/proc/gather.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/compare.h"

#define RUN_BYTES_MAX (64U << 10)

static int by_address(const void *a, const void *b)
{
    return COMPARE((*(struct piece *const *)a)->address, (*(struct piece *const *)b)->address);
}

/* Reads as many of the sorted pieces as lie on adjoining pages, and returns how many that is. */
static size_t read_run(const struct process *process, struct piece **pieces, size_t count)
{
    char bytes[RUN_BYTES_MAX];
    uint64_t start = pieces[0]->address, end = start + pieces[0]->size;
    size_t taken = 1;

    for (; taken < count; taken++) {
        const struct piece *next = pieces[taken];
        uint64_t new_end = MAX(end, next->address + next->size);

        if (next->address / PAGE_BYTES > (end - 1) / PAGE_BYTES + 1 ||
            new_end - start > sizeof bytes)
            break;
        end = new_end;
    }

    bool has_run = taken > 1 && process_read(process, start, bytes, end - start);

    for (size_t i = 0; i < taken; i++) {
        struct piece *piece = pieces[i];

        if (has_run)
            memcpy(piece->out, bytes + (piece->address - start), piece->size);
        piece->is_read = has_run || process_read(process, piece->address, piece->out, piece->size);
    }
    return taken;
}

void gather(const struct process *process, struct piece *pieces, size_t count)
{
    AUTO_FREE struct piece **sorted = xcalloc(count + 1, sizeof(struct piece *));
    size_t wanted = 0;

    for (size_t i = 0; i < count; i++) {
        pieces[i].is_read = false;
        /* Neither empty nor wrapping round. */
        if (pieces[i].address + pieces[i].size > pieces[i].address)
            sorted[wanted++] = &pieces[i];
    }
    qsort(sorted, wanted, sizeof(struct piece *), by_address);
    for (size_t done = 0; done < wanted;)
        done += read_run(process, sorted + done, wanted - done);
}
