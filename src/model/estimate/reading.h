/* What an account has gained since it was last read. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/abi/account.h"

struct reading {
    int64_t ns[PHASE_COUNT];
    int64_t counts[COUNTERS];
    int64_t slice_max_ns, gap_max_ns;
    int64_t withheld_ns; /* by which a phase clock was behind its cursor, or above a limit */
    int64_t open_stays;
    enum phase open_phase; /* of one such stay, or PHASE_NONE */
    bool is_empty;
};

/* How much of an account has been read. */
struct read_cursor {
    uint64_t ns[PHASE_COUNT];
    uint64_t counts[COUNTERS];
    int64_t withheld_ns; /* by the last reading */
};

struct read_time {
    int64_t now_ns;
    /* When the probes that would see waits end were taken off, or 0 if they are on. Waits that
     * are still open are closed as of then, so that they leave nothing stale. */
    int64_t waits_end_ns;
};

/* `open_stays` is a group's, and NULL for an account that has one stay at a time. */
void reading_take(struct reading *reading, struct account *account, __s32 *open_stays,
                  struct read_cursor *cursor, struct read_time time);

/* BPF writes on while we read, so a reading can run a moment past its time. This puts back, for
 * the next one, what exceeds `limit_ns` in the phases that `phases` has a bit for. */
void reading_limit(struct reading *reading, struct read_cursor *cursor, unsigned phases,
                   int64_t limit_ns);

/* The rest are for single words that BPF writes. */

/* Leaves 0 in its place. */
int64_t reading_take_word(__u64 *word);

/* What a count has gained over `*read`, which then catches up. */
int64_t reading_take_count(const __u64 *count, uint64_t *read);

/* By how much a phase clock with `open` stays exceeds `read_ns` at `until_ns`. It can be negative.
 */
int64_t reading_phase_clock_gain(uint64_t phase_clock, int64_t open, int64_t until_ns,
                                 uint64_t read_ns);
