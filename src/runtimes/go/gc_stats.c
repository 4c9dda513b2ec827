#include "runtimes/go/gc_stats.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "runtimes/go/code.h"

#define RING 256
#define READ_TRIES 4
#define RETRY_AFTER_US 500

/* A part of runtime.mstats that is the same in every release. It changes as a cycle ends. */
struct memstats {
    uint64_t last_gc_unix, pause_total_ns;
    uint64_t pause_ns[RING], pause_end[RING]; /* for each cycle, all of whose pauses are summed */
    uint32_t numgc;
};

/* Where a release records each pause, and the shape of its runtime.timeHistogram. */
struct go_pause_format {
    int since_minor;
    const char *recorder;
    bool recorder_calls; /* record(), which was once small enough to be inlined */
    unsigned histograms; /* the collector's; then, if there are two, that of all other pauses */
    unsigned buckets, words;
    unsigned sub_bits, unit_bits;
};

static const struct go_pause_format formats[] = {
    {22, "runtime.startTheWorldWithSema", true, 2, 160, 162, 2, 6},
    {20, "runtime.gcMarkTermination", true, 1, 160, 162, 2, 6},
    {0, "runtime.gcMarkTermination", false, 1, 720, GO_PAUSE_WORDS_MAX, 4, 0},
};

static const struct go_use *find_address(const go_uses *uses, uint64_t address)
{
    vec_each (use, uses)
        if (use->kind == GO_USE_ADDRESS && use->target == address)
            return use;
    return NULL;
}

/* The target of the nearest use of that kind, before or after `from`; or 0. */
static uint64_t nearest(const go_uses *uses, const struct go_use *from, int step, unsigned kind)
{
    for (size_t i = from - uses->items; i < uses->count; i += step)
        if (uses->items[i].kind == kind)
            return uses->items[i].target;
    return 0;
}

/* gcMarkTermination stores work.pauseNS in one ring and the time in the other. It then loads
 * work.pauseNS again, to add it to the total. */
static bool find_memstats(const struct go_moduledata *module, struct go_gc_stats *stats)
{
    AUTO_FREE go_uses uses = go_code_uses_named(module, "runtime.gcMarkTermination");

    vec_each (use, &uses) {
        if (use->kind != GO_USE_ADDRESS)
            continue;

        const struct go_use *lengths =
            find_address(&uses, use->target + offsetof(struct memstats, pause_ns));
        const struct go_use *ends =
            find_address(&uses, use->target + offsetof(struct memstats, pause_end));

        if (lengths && ends) {
            stats->memstats = use->target;
            stats->cycle_pause = nearest(&uses, ends, 1, GO_USE_LOAD);
            return stats->cycle_pause &&
                   stats->cycle_pause == nearest(&uses, lengths, -1, GO_USE_LOAD);
        }
    }
    return false;
}

static uint64_t find_histograms(const struct go_moduledata *module,
                                const struct go_pause_format *format)
{
    struct go_function record = {0};
    uint64_t first = UINT64_MAX, last = 0;
    AUTO_FREE go_uses uses = go_code_uses_named(module, format->recorder);

    if (format->recorder_calls &&
        !go_pclntab_function_named(module, "runtime.(*timeHistogram).record", &record))
        return 0;
    vec_each (use, &uses) {
        /* Inlined, record() takes the addresses of the buckets and of the word after them. */
        if (!format->recorder_calls && use->kind == GO_USE_ADDRESS &&
            find_address(&uses, use->target + sizeof(uint64_t) * format->buckets))
            return use->target;
        if (use->kind == GO_USE_CALL && use->target == record.entry) {
            uint64_t receiver = nearest(&uses, use, -1, GO_USE_ADDRESS);

            first = MIN(first, receiver);
            last = MAX(last, receiver);
        }
    }
    return last == first + sizeof(uint64_t) * format->words * (format->histograms - 1) ? first : 0;
}

void go_gc_stats_find(const struct go_file *file, int minor, struct go_gc_stats *stats)
{
    const struct go_pause_format *format = formats;

    while (minor < format->since_minor)
        format++;
    stats->histograms = find_histograms(&file->data, format);
    if (!stats->histograms || !find_memstats(&file->data, stats))
        return;
    stats->format = format;
    stats->memstats += file->module->bias;
    stats->cycle_pause += file->module->bias;
    stats->histograms += file->module->bias;
}

/* Each power of two has 2^sub_bits buckets of equal width. */
static uint64_t bucket_start_ns(const struct go_pause_format *format, unsigned bucket)
{
    uint64_t per_power = 1U << format->sub_bits, power = bucket / per_power;
    uint64_t units = power ? (per_power + bucket % per_power) << (power - 1) : bucket;

    return units << format->unit_bits;
}

struct pause_sum {
    uint64_t low_ns, high_ns;
};

/* Adds one histogram's count and longest new pause to `counters`. Returns bounds on its sum. */
static struct pause_sum take_histogram(const struct go_pause_format *format, const uint64_t *counts,
                                       const uint64_t *before, struct gc_counters *counters)
{
    struct pause_sum sum = {0};

    for (unsigned i = 0; i < format->buckets; i++) {
        if (!counts[i])
            continue;

        uint64_t low_ns = bucket_start_ns(format, i), high_ns = bucket_start_ns(format, i + 1);

        counters->pauses += counts[i];
        sum.low_ns += counts[i] * low_ns;
        sum.high_ns += counts[i] * high_ns;
        if (counts[i] != before[i] && low_ns >= counters->longest_low_ns) {
            counters->longest_low_ns = low_ns;
            counters->longest_high_ns = high_ns;
        }
    }
    return sum;
}

/* False if the parts disagree: a cycle was just ending, or the layout is not what we take it for.
 */
static bool read_once(struct go_gc_stats *stats, const struct process *process,
                      struct gc_counters *counters)
{
    const struct go_pause_format *format = stats->format;
    uint64_t counts[GO_PAUSE_WORDS_MAX], cycle_pause_ns;
    size_t bytes = sizeof *counts * format->words * format->histograms;
    struct memstats memstats;

    if (!process_read(process, stats->histograms, counts, bytes) ||
        !process_read(process, stats->cycle_pause, &cycle_pause_ns, sizeof cycle_pause_ns) ||
        !process_read(process, stats->memstats, &memstats, sizeof memstats))
        return false;

    /* Between cycles, work.pauseNS is still what the last one put in the ring. */
    uint32_t last = (memstats.numgc + RING - 1ULL) % RING;
    bool is_in_cycle = cycle_pause_ns != memstats.pause_ns[last];

    *counters = (struct gc_counters){
        .cycles = (uint64_t)memstats.numgc + is_in_cycle,
        .pause_ns = memstats.pause_total_ns + (is_in_cycle ? cycle_pause_ns : 0),
    };

    struct pause_sum sum = take_histogram(format, counts, stats->counts, counters);

    if (memstats.pause_end[last] != memstats.last_gc_unix || counters->pause_ns < sum.low_ns ||
        counters->pause_ns > sum.high_ns)
        return false;
    if (format->histograms > 1) {
        sum =
            take_histogram(format, counts + format->words, stats->counts + format->words, counters);
        counters->pause_ns += (sum.low_ns + sum.high_ns) / 2;
    }
    memcpy(stats->counts, counts, bytes);
    return true;
}

bool go_gc_stats_read(struct go_gc_stats *stats, const struct process *process,
                      struct gc_counters *counters)
{
    for (int i = 0; stats->format && i < READ_TRIES; i++) {
        /* The thread that is ending a cycle may be waiting for our CPU. */
        if (i > 0)
            usleep(RETRY_AFTER_US);
        if (read_once(stats, process, counters))
            return true;
    }
    return false;
}
