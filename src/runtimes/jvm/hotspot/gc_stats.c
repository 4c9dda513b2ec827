#include "runtimes/jvm/hotspot/gc_stats.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "runtimes/jvm/hotspot/vm.h"

/* The counters that we need are made as the JVM boots, within the default PerfDataMemorySize. */
#define MEMORY_BYTES_MAX (64U << 10)
#define MAGIC 0xc0c0fecaU
#define MAJOR_VERSION 2

/* PerfDataPrologue and PerfDataEntry, which are a versioned format for tools. */
struct prologue {
    uint32_t magic;
    uint8_t byte_order, major_version, minor_version, is_accessible;
    uint32_t used, overflow;
    uint64_t changed_at;
    uint32_t entry_offset, entry_count;
};

struct entry {
    uint32_t length, name_offset, vector_length;
    uint8_t type, flags, units, variability;
    uint32_t data_offset;
};

/* HOTSPOT_COUNTERS for a name that we do not need. */
static enum hotspot_counter counter_named(const char *name)
{
    static const char *const plain[] = {"sun.os.hrt.frequency", "sun.rt.safepoints",
                                        "sun.rt.safepointSyncTime", "sun.rt.safepointTime"};
    char wanted[48];

    for (size_t i = 0; i < ARRAY_SIZE(plain); i++)
        if (strcmp(name, plain[i]) == 0)
            return i;
    for (int i = 0; i < 2 * HOTSPOT_COLLECTORS && strstr(name, ".last"); i++) {
        snprintf(wanted, sizeof wanted, "sun.gc.collector.%d.last%sTime", i % HOTSPOT_COLLECTORS,
                 i < HOTSPOT_COLLECTORS ? "Entry" : "Exit");
        if (strcmp(name, wanted) == 0)
            return HOTSPOT_LAST_ENTRY + i;
    }
    return HOTSPOT_COUNTERS;
}

static void search(const struct hotspot *vm, struct hotspot_gc_stats *stats)
{
    uint64_t heap = hotspot_pointer(vm, hotspot_address(vm, "Universe::_collectedHeap"));
    int64_t collections = hotspot_offset(vm, "CollectedHeap::_total_collections");
    struct prologue prologue;
    struct entry entry;

    stats->start = hotspot_pointer(vm, hotspot_address(vm, "PerfMemory::_start"));
    if (!stats->start || !heap || collections < 0 ||
        !hotspot_read(vm, stats->start, &prologue, sizeof prologue) || prologue.magic != MAGIC ||
        prologue.major_version != MAJOR_VERSION)
        return;
    stats->collections = heap + collections;
    stats->is_shenandoah = hotspot_flag(vm, "UseShenandoahGC");

    uint64_t size = MIN(prologue.used, MEMORY_BYTES_MAX);
    AUTO_FREE char *memory = xcalloc(size + 1, 1);
    /* Shenandoah's entries and exits are also those of its concurrent cycles. */
    enum hotspot_counter end = stats->is_shenandoah ? HOTSPOT_LAST_ENTRY : HOTSPOT_COUNTERS;

    if (!hotspot_read(vm, stats->start, memory, size))
        return;
    for (uint64_t at = prologue.entry_offset; at + sizeof entry <= size; at += entry.length) {
        memcpy(&entry, memory + at, sizeof entry);
        if (entry.length < sizeof entry || at + entry.length > size ||
            entry.name_offset >= entry.length)
            break;

        enum hotspot_counter counter = counter_named(memory + at + entry.name_offset);

        if (counter < end && entry.type == 'J' &&
            entry.data_offset <= entry.length - sizeof(uint64_t)) {
            stats->offsets[counter] = at + entry.data_offset;
            stats->size = at + entry.length;
        }
    }
}

static uint64_t paused_ns(const uint64_t *values)
{
    return values[HOTSPOT_SYNC_TIME] + values[HOTSPOT_SAFEPOINT_TIME];
}

/* The longest of the collectors' latest pauses, of those that have ended since the last read. */
static uint64_t longest_collection_ns(const uint64_t *values, const uint64_t *before)
{
    uint64_t longest_ns = 0;

    for (int i = 0; i < HOTSPOT_COLLECTORS; i++) {
        uint64_t entry_ns = values[HOTSPOT_LAST_ENTRY + i], exit_ns = values[HOTSPOT_LAST_EXIT + i];

        if (exit_ns != before[HOTSPOT_LAST_EXIT + i] && exit_ns > entry_ns)
            longest_ns = MAX(longest_ns, exit_ns - entry_ns);
    }
    return longest_ns;
}

bool hotspot_gc_stats_read(struct hotspot *vm, struct gc_counters *counters)
{
    struct hotspot_gc_stats *stats = &vm->gc_stats;
    uint64_t values[HOTSPOT_COUNTERS] = {0};
    uint32_t collections;

    if (!stats->is_searched)
        search(vm, stats);
    stats->is_searched = true;
    if (!stats->offsets[HOTSPOT_SAFEPOINTS] || !stats->offsets[HOTSPOT_SYNC_TIME] ||
        !stats->offsets[HOTSPOT_SAFEPOINT_TIME])
        return false;

    AUTO_FREE char *memory = xcalloc(stats->size, 1);

    if (!hotspot_read(vm, stats->start, memory, stats->size) ||
        !hotspot_read(vm, stats->collections, &collections, sizeof collections))
        return false;
    for (int i = 0; i < HOTSPOT_COUNTERS; i++)
        if (stats->offsets[i])
            memcpy(&values[i], memory + stats->offsets[i], sizeof *values);
    if (values[HOTSPOT_FREQUENCY] != NS_PER_S)
        return false;

    /* Keep the two parts of a safepoint that is under way together. */
    if (values[HOTSPOT_SAFEPOINT_TIME] == stats->values[HOTSPOT_SAFEPOINT_TIME])
        values[HOTSPOT_SYNC_TIME] = stats->values[HOTSPOT_SYNC_TIME];

    /* A safepoint is counted as it begins, so one more than were counted may have ended. */
    uint64_t begun = (uint32_t)(values[HOTSPOT_SAFEPOINTS] - stats->values[HOTSPOT_SAFEPOINTS]);
    uint64_t gained_ns = paused_ns(values) - paused_ns(stats->values);
    uint64_t collection_ns = longest_collection_ns(values, stats->values);

    *counters = (struct gc_counters){
        .cycles = collections,
        .pauses = values[HOTSPOT_SAFEPOINTS],
        .pause_ns = paused_ns(values),
        .longest_low_ns = MAX(gained_ns / (begun + 1), collection_ns),
        .longest_high_ns = gained_ns,
        .lacks_cycles = stats->is_shenandoah, /* it counts only full collections */
    };
    memcpy(stats->values, values, sizeof values);
    return true;
}
