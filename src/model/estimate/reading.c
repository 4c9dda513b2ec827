#include "model/estimate/reading.h"

#include <stddef.h>

#define LOAD(lvalue) __atomic_load_n(&(lvalue), __ATOMIC_ACQUIRE)

/* Reads a phase clock, and how many stays are open in it. */
static uint64_t load_phase_clock(const __u64 *phase_clock, const __s32 *hint, int64_t *open)
{
    int32_t about = 0;
    uint64_t word = LOAD(*phase_clock);

    /* The hint settles the count only if it was read at about the same moment as the word. */
    for (int attempt = 0; hint && attempt < 100; attempt++) {
        about = LOAD(*hint);
        word = LOAD(*phase_clock);
        int32_t drift = LOAD(*hint) - about;
        if (drift > -32 && drift < 32)
            break;
    }
    *open = about + (int8_t)(word - (uint64_t)about);
    return word;
}

int64_t reading_take_word(__u64 *word)
{
    return LOAD(*word) ? (int64_t)__atomic_exchange_n(word, 0, __ATOMIC_RELAXED) : 0;
}

int64_t reading_take_count(const __u64 *count, uint64_t *read)
{
    int64_t gained = (int64_t)(LOAD(*count) - *read);

    *read += gained;
    return gained;
}

int64_t reading_phase_clock_gain(uint64_t phase_clock, int64_t open, int64_t until_ns,
                                 uint64_t read_ns)
{
    uint64_t total = phase_clock - PHASE_CLOCK_ENTER(until_ns) * open;

    /* Totals wrap, so only their difference means anything. */
    return (int64_t)(total - (read_ns << PHASE_CLOCK_SHIFT)) >> PHASE_CLOCK_SHIFT;
}

static void take_phase(struct reading *reading, enum phase phase, __u64 *phase_clock, __s32 *hint,
                       uint64_t *read_ns, struct read_time time)
{
    int64_t open, until_ns = time.now_ns;
    uint64_t word = load_phase_clock(phase_clock, hint, &open);

    if (open && PHASE_IS_WAIT(phase) && time.waits_end_ns) {
        until_ns = time.waits_end_ns;
        __atomic_fetch_sub(phase_clock, PHASE_CLOCK_ENTER(until_ns) * open, __ATOMIC_RELAXED);
        if (hint)
            __atomic_fetch_sub(hint, open & -STAYS_STEP, __ATOMIC_RELAXED);
    } else if (open > 0) {
        reading->open_stays += open;
        reading->open_phase = phase;
    }

    int64_t gained_ns = reading_phase_clock_gain(word, open, until_ns, *read_ns);
    if (gained_ns > 0) {
        reading->ns[phase] = gained_ns;
        reading->is_empty = false;
        *read_ns += gained_ns;
    } else {
        reading->withheld_ns -= gained_ns;
    }
}

void reading_take(struct reading *reading, struct account *account, __s32 *open_stays,
                  struct read_cursor *cursor, struct read_time time)
{
    *reading = (struct reading){.open_phase = PHASE_NONE, .is_empty = true};
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        if (LOAD(account->phase_clocks[phase]))
            take_phase(reading, phase, &account->phase_clocks[phase],
                       open_stays ? &open_stays[phase] : NULL, &cursor->ns[phase], time);
    }
    for (enum counter counter = 0; counter < COUNTERS; counter++) {
        reading->counts[counter] =
            reading_take_count(&account->counts[counter], &cursor->counts[counter]);
        reading->is_empty &= !reading->counts[counter];
    }
    reading->slice_max_ns = reading_take_word(&account->slice_max_ns);
    reading->gap_max_ns = reading_take_word(&account->gap_max_ns);
    reading->is_empty &= !reading->slice_max_ns && !reading->gap_max_ns;
}

void reading_limit(struct reading *reading, struct read_cursor *cursor, unsigned phases,
                   int64_t limit_ns)
{
    for (;;) {
        enum phase largest = PHASE_NONE;
        int64_t excess_ns = -limit_ns;

        for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
            if (!(phases >> phase & 1))
                continue;
            excess_ns += reading->ns[phase];
            if (largest == PHASE_NONE || reading->ns[phase] > reading->ns[largest])
                largest = phase;
        }
        if (excess_ns <= 0 || largest == PHASE_NONE || reading->ns[largest] == 0)
            return;
        if (excess_ns > reading->ns[largest])
            excess_ns = reading->ns[largest];
        reading->ns[largest] -= excess_ns;
        cursor->ns[largest] -= excess_ns;
        reading->withheld_ns += excess_ns;
    }
}
