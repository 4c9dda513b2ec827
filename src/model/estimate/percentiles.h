/* A row's distributions of slices and waits, from those that were all timed and a sample of the
 * rest. */
#pragma once

#include "model/estimate/estimate.h"

struct lengths {
    struct distribution counted; /* by probes in exact mode, and the long slices by samples */
    struct distribution sampled; /* scaled to the rest */
    double observations;         /* behind `sampled` */
    double slices;               /* 0 if unknown */
    struct bounds count;         /* of the slices */
    struct untimed {
        double count, mean_ns;
    } untimed; /* waits that are in neither distribution */
    double counted_doubt_ns, sampled_doubt_ns;
    double slowdown;    /* the sampled ones may be too long by this factor */
    int64_t longest_ns; /* also of those that have not ended; 0 if unknown */
    bool lacks_long_ones;
};

/* `row` is complete. `counted` may be NULL. */
void lengths_estimate(struct lengths *lengths, const struct basis *basis, const struct figures *row,
                      enum histogram_kind kind, const struct distribution *counted);

/* UNKNOWN if too little was seen. */
int64_t lengths_percentile(const struct lengths *lengths, double quantile, struct bounds *bounds);

/* All of them, for a histogram. */
struct distribution lengths_merged(const struct lengths *lengths);
