#include "model/report/casebook.h"

#include <string.h>
#include <sys/param.h>

struct dossier *casebook_dossier(struct entry *entry)
{
    if (!entry->dossier)
        entry->dossier = xcalloc(1, sizeof *entry->dossier);
    return entry->dossier;
}

void casebook_add(struct entry *entry, enum clue clue, int64_t value)
{
    for (enum period period = 0; period < PERIODS && value > 0; period++) {
        int64_t *sum = &casebook_dossier(entry)->clues[period][clue];

        *sum = CLUE_IS_MAXIMUM(clue) ? MAX(*sum, value) : *sum + value;
    }
}

void casebook_add_rival(struct casebook *casebook, const struct rival *rival)
{
    for (enum period period = 0; period < PERIODS; period++)
        rivals_add(&casebook->rivals[period], rival);
}

void casebook_add_headcount(struct casebook *casebook, int64_t at_ns, int64_t fibers)
{
    for (enum headcount_span span = 0; span < HEADCOUNT_SPANS; span++)
        headcounts_add(&casebook->headcounts[span], span, (struct headcount){at_ns, fibers});
}

void casebook_forget_headcounts(struct casebook *casebook)
{
    memset(casebook->headcounts, 0, sizeof casebook->headcounts);
}

void casebook_describe(const struct entry *entry, enum period period, struct suspect *suspect)
{
    const struct dossier *dossier = entry->dossier;

    suspect->id = entry->id;
    suspect->name = entry->name ? xstrdup(entry->name) : NULL;
    if (!dossier)
        return;
    suspect->location = dossier->location ? xstrdup(dossier->location) : NULL;
    suspect->fibers_gained = dossier->live - dossier->first_live;
    memcpy(suspect->clues, dossier->clues[period], sizeof suspect->clues);
}

void casebook_snapshot(const struct casebook *casebook, enum period period, struct clues *clues)
{
    clues->advice = casebook->advice;
    clues->abilities = casebook->abilities;
    clues->rivals = casebook->rivals[period];
    clues->headcounts[HEADCOUNTS_RECENT] = casebook->headcounts[HEADCOUNTS_RECENT];
    if (period == PERIOD_RUN)
        clues->headcounts[HEADCOUNTS_RUN] = casebook->headcounts[HEADCOUNTS_RUN];
}
