#include "runtimes/go/survey.h"

#include <string.h>
#include <sys/param.h>

#include "runtimes/list_strata.h"
#include "target/proc/gather.h"

#define BATCH 128
#define G_BYTES_MAX 512

static uint64_t word_at(const uint8_t *g, uint32_t offset)
{
    uint64_t word;

    memcpy(&word, g + offset, sizeof word);
    return word;
}

/* The depth of a waiting goroutine's stack tells apart the places at which it can wait. */
static uint64_t kind_of(const struct go_config *config, const uint8_t *g)
{
    uint64_t start = word_at(g, config->g_startpc);
    uint64_t depth = word_at(g, config->g_stack + 8) - word_at(g, config->g_sched_sp);
    uint32_t status = (uint32_t)word_at(g, config->g_atomicstatus) & ~GO_SCAN_BIT;

    if (status != GO_WAITING)
        return status == GO_DEAD ? LIST_KIND_DEAD : start;
    return start ^ (depth << 8 | g[config->g_waitreason]) << 40;
}

static size_t bytes_needed(const struct go_config *config)
{
    size_t last = MAX(config->g_startpc, config->g_stack + UINT64_C(8));

    last = MAX(last, MAX(config->g_atomicstatus, config->g_waitreason));
    return MAX(last, config->g_sched_sp) + sizeof(uint64_t);
}

static void survey_batch(struct runtime *runtime, uint64_t entries, size_t count, uint64_t *kinds)
{
    size_t size = bytes_needed(&runtime->config.go);
    uint64_t addresses[BATCH];
    uint8_t bytes[BATCH][G_BYTES_MAX];
    struct piece pieces[BATCH];

    if (size > G_BYTES_MAX ||
        !process_read(runtime->process, entries, addresses, count * sizeof *addresses))
        return;
    for (size_t i = 0; i < count; i++)
        pieces[i] = (struct piece){addresses[i], size, .out = bytes[i]};
    gather(runtime->process, pieces, count);
    for (size_t i = 0; i < count; i++)
        kinds[i] = pieces[i].is_read ? kind_of(&runtime->config.go, bytes[i]) : 0;
}

uint64_t go_survey(struct runtime *runtime, uint64_t first, size_t count, uint64_t *kinds)
{
    uint64_t slice[3]; /* array, length, capacity */

    if (!process_read(runtime->process, runtime->config.go.allgs, slice, sizeof slice) ||
        slice[1] > slice[2])
        return 0;

    uint64_t end = MIN(first + count, slice[1]);
    for (uint64_t at = first; at < end; at += BATCH)
        survey_batch(runtime, slice[0] + 8 * at, MIN(end - at, BATCH), kinds + (at - first));
    return slice[1];
}
