#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "capture/collect/poll.h"

void reader_follow_gc(struct reader *reader, bool on)
{
    struct collector *gc = &reader->target->gc;

    __atomic_store_n(&gc->is_followed, on, __ATOMIC_SEQ_CST);
    for (enum gc_phase phase = 0; !on && phase < GC_PHASES; phase++) {
        if (!__atomic_exchange_n(&gc->since_ns[phase], 0, __ATOMIC_SEQ_CST))
            continue;
        __atomic_fetch_sub(&gc->phase_clocks[phase], PHASE_CLOCK_ENTER(now_ns()), __ATOMIC_RELAXED);
        if (phase == GC_PAUSE)
            gc->resumed_ns = now_ns();
    }
}

static int64_t take_ns(struct poll *poll, enum gc_phase phase)
{
    uint64_t *read_ns = &poll->reader->gc_ns[phase];
    uint64_t word =
        __atomic_load_n(&poll->reader->target->gc.phase_clocks[phase], __ATOMIC_ACQUIRE);
    int64_t gained_ns = reading_phase_clock_gain(word, (int8_t)word, poll->time.now_ns, *read_ns);
    int64_t taken_ns = MIN(MAX(gained_ns, 0), poll->sources->duration_ns);

    poll_count_withheld(poll, llabs(gained_ns - taken_ns), &poll->reader->gc_withheld_ns[phase], 1);
    *read_ns += taken_ns;
    return taken_ns;
}

static int64_t take_count(struct reader *reader, enum gc_phase phase)
{
    return reading_take_count(&reader->target->gc.counts[phase], &reader->gc_counts[phase]);
}

/* A pause that is under way counts with its length so far. */
static int64_t take_longest_pause(struct collector *gc, int64_t time_ns)
{
    int64_t since_ns = (int64_t)__atomic_load_n(&gc->since_ns[GC_PAUSE], __ATOMIC_ACQUIRE);
    int64_t longest_ns = reading_take_word(&gc->pause_max_ns);

    return since_ns ? MAX(longest_ns, time_ns - since_ns) : longest_ns;
}

static int64_t if_shown(const struct poll *poll, enum ability ability, int64_t value)
{
    return poll->sources->follows_gc && poll->sources->abilities & ability ? value : UNKNOWN;
}

static struct gc_figures read_probes(struct poll *poll)
{
    struct reader *reader = poll->reader;
    int64_t longest_ns =
        if_shown(poll, SHOWS_GC_PAUSES, take_longest_pause(&reader->target->gc, poll->time.now_ns));
    struct gc_figures figures = {
        .cycles = if_shown(poll, SHOWS_GC_CYCLES, take_count(reader, GC_CYCLE)),
        .pauses = if_shown(poll, SHOWS_GC_PAUSES, take_count(reader, GC_PAUSE)),
        .pause_ns = if_shown(poll, SHOWS_GC_PAUSES, take_ns(poll, GC_PAUSE)),
        .mark_ns = if_shown(poll, SHOWS_GC_MARK, take_ns(poll, GC_MARK)),
        .sweep_ns = if_shown(poll, SHOWS_GC_SWEEP, take_ns(poll, GC_SWEEP)),
    };

    gc_bound_longest(&figures, longest_ns, longest_ns);
    return figures;
}

/* A read that races with the runtime can run ahead, so the next may be lower. */
static int64_t take_gain(uint64_t total, uint64_t *read)
{
    uint64_t gain = total > *read ? total - *read : 0;

    *read += gain;
    return (int64_t)gain;
}

static struct gc_figures read_counters(struct reader *reader)
{
    struct gc_figures figures = gc_unknown();
    struct gc_counters now, *read = &reader->gc_counters;

    if (!runtime_read_gc(reader->runtime, &now) ||
        (now.cycles | now.pauses | now.pause_ns) >= GC_COUNTER_MAX)
        return figures;
    if (!reader->gc_has_counters) {
        reader->gc_has_counters = true;
        *read = now;
        return figures;
    }
    figures.cycles = now.lacks_cycles ? UNKNOWN : take_gain(now.cycles, &read->cycles);
    figures.pauses = take_gain(now.pauses, &read->pauses);
    figures.pause_ns = take_gain(now.pause_ns, &read->pause_ns);

    uint64_t high_ns = MIN(now.longest_high_ns, (uint64_t)figures.pause_ns);

    gc_bound_longest(&figures, (int64_t)MIN(now.longest_low_ns, high_ns), (int64_t)high_ns);
    return figures;
}

void gc_skip_history(struct reader *reader)
{
    read_counters(reader);
}

/* Probes show more than counters: the phases, each pause's length, and a pause that is under way.
 * Counters may be unreadable in a pause. What they then hold back is in the next reading. */
void gc_read(struct poll *poll)
{
    struct reader *reader = poll->reader;
    bool had_counters = reader->gc_has_counters;
    struct gc_figures probed = read_probes(poll), counted = read_counters(reader);
    int64_t unread_ns = reader->gc_unread_ns;

    reader->gc_unread_ns = 0;
    poll->period.gc = probed;
    if (probed.pauses != UNKNOWN && !(poll->sources->is_gc_stale && gc_is_known(&counted))) {
        /* The two begin a cycle at different moments, so a change of source could count it twice.
         */
        if (counted.cycles != UNKNOWN && !unread_ns)
            poll->period.gc.cycles = counted.cycles;
        if (had_counters && !gc_is_known(&counted))
            reader->gc_has_counters = false;
    } else if (gc_is_known(&counted)) {
        poll->period.gc = counted;
        poll->period.gc_late_ns = unread_ns;
    } else if (had_counters) {
        poll->period.gc = gc_unknown();
        reader->gc_unread_ns = unread_ns + poll->sources->duration_ns;
    }
}
