#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "capture/collect/views.h"
#include "model/report/casebook.h"

void clues_locate_group(struct reader *reader, struct entry *entry, const struct group_key *key)
{
    const struct adapter *adapter = reader->runtime->adapter;

    if (key->address && adapter->locate_group && !casebook_dossier(entry)->location)
        entry->dossier->location = adapter->locate_group(reader->runtime, key->address);
}

void clues_enter_worker(struct pass *pass, struct entry *entry, struct worker *worker)
{
    for (enum clue clue = GROUP_CLUES; clue < WORKER_CLUES; clue++) {
        int64_t value = reading_take_word(&worker->clues.values[clue]);

        if (clue >= CLUE_WAKEUPS)
            value = llround((double)value * pass->estimator.gap_scale);
        if (entry)
            casebook_add(entry, clue, value);
        pass->reader->fibers_gained += clue == CLUE_SPAWNS  ? value
                                       : clue == CLUE_EXITS ? -value
                                                            : 0;
    }
}

static void read_groups(struct pass *pass)
{
    struct reader *reader = pass->reader;

    vec_each (view, &reader->groups) {
        struct group *group = reader_record(reader, TABLE_GROUPS, view->view.index);

        for (enum clue clue = 0; clue < GROUP_CLUES; clue++) {
            bool is_slowed = clue == CLUE_HELD_MAX_NS && pass->stretch.slowed_ns;

            casebook_add(view->view.entry, is_slowed ? CLUE_SLOWED_HELD_MAX_NS : clue,
                         reading_take_word(&group->clues[clue]));
        }
        /* Half of the hit at each end of a slice falls inside it. */
        if (pass->method->mode == EFFECTIVE_EXACT)
            casebook_add(view->view.entry, CLUE_PROBE_NS,
                         view->reading.counts[COUNT_SLICES] * (int64_t)reader->target->hit_ns);
    }
}

static void read_rivals(struct pass *pass, struct casebook *casebook)
{
    struct reader *reader = pass->reader;

    for (int i = 0; i < RIVAL_SLOTS; i++) {
        struct rival_slot *slot = &reader->target->clues.rivals[i];
        struct rival rival = {.taken_ns = reading_take_word(&slot->taken_ns)};

        if (!rival.taken_ns) {
            __atomic_store_n(&slot->id.kernel_tgid, 0, __ATOMIC_RELAXED);
            continue;
        }
        /* Rivals are seen only while gaps are, and must compare with the estimate of those. */
        rival.taken_ns = llround((double)rival.taken_ns * pass->estimator.gap_scale);
        rival.key = slot->id.kernel_tgid;
        rival.pid = (pid_t)slot->id.pid;
        rival.kind = rival.key == reader->target->kernel_tgid ? RIVAL_TARGET
                     : rival.pid == getpid()                  ? RIVAL_FIBERPROF
                                                              : RIVAL_OTHER;
        snprintf(rival.name, sizeof rival.name, "%.15s", slot->id.name);
        if (rival.key)
            casebook_add_rival(casebook, &rival);
    }
}

/* With censuses, that is the mean number of fibers that were waiting. */
static int64_t live_fibers(const struct pass *pass, const struct reading *reading)
{
    int64_t waited_ns = 0;

    if (pass->method->mode == EFFECTIVE_EXACT)
        return reading->open_stays;
    for (enum phase phase = PHASE_QUEUED; phase <= PHASE_OTHER; phase++)
        waited_ns += reading->ns[phase];
    return waited_ns / pass->method->census_ns;
}

/*
 * A runtime with no list shows its old fibers only as they wake, which is not growth. So it goes by
 * spawns and exits, and only for as long as every one of them is seen.
 */
static void count_heads(struct pass *pass, struct casebook *casebook)
{
    struct reader *reader = pass->reader;
    const struct method *method = pass->method;
    bool has_list = method->abilities & SHOWS_FIBER_LIST;
    bool is_exact = method->mode == EFFECTIVE_EXACT;
    bool is_first = casebook->headcounts[HEADCOUNTS_RUN].count == 0;
    int64_t total = 0;

    if (!has_list && !is_exact)
        casebook_forget_headcounts(casebook);
    if (is_exact ? method->is_seeding : method->census_ns <= 0)
        return;
    vec_each (view, &reader->groups)
        casebook_dossier(view->view.entry)->live = 0;
    vec_each (view, &reader->groups) {
        struct dossier *dossier = view->view.entry->dossier;
        int64_t live = live_fibers(pass, &view->reading);

        total += live;
        dossier->live += live;
        if (is_first)
            dossier->first_live = dossier->live;
    }
    casebook_add_headcount(casebook, method->end_ns, has_list ? total : reader->fibers_gained);
}

void clues_read(struct pass *pass)
{
    struct casebook *casebook = books_casebook(pass->reader->books);

    casebook->advice = pass->reader->runtime->adapter->advice;
    casebook->abilities = pass->method->abilities;
    read_groups(pass);
    read_rivals(pass, casebook);
    count_heads(pass, casebook);
}
