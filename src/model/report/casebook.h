/* The running sums of clues, which the books keep beside their figures. */
#pragma once

#include "model/report/entry.h"

/* What an entry has for findings. Only groups and workers have one. */
struct dossier {
    int64_t clues[PERIODS][CLUES];
    char *location;
    int64_t live, first_live; /* a group's fibers */
};

struct casebook {
    const struct advice *advice;
    unsigned abilities;
    struct rivals rivals[PERIODS];
    struct headcounts headcounts[HEADCOUNT_SPANS];
};

/* Made on first use, and released with the entry. */
struct dossier *casebook_dossier(struct entry *entry);
void casebook_add(struct entry *entry, enum clue clue, int64_t value);
void casebook_add_rival(struct casebook *casebook, const struct rival *rival);
void casebook_add_headcount(struct casebook *casebook, int64_t at_ns, int64_t fibers);

/* The count has been lost, so what follows cannot be compared with what went before. */
void casebook_forget_headcounts(struct casebook *casebook);

/* Fills in all but the suspect's `values`. */
void casebook_describe(const struct entry *entry, enum period period, struct suspect *suspect);
void casebook_snapshot(const struct casebook *casebook, enum period period, struct clues *clues);
