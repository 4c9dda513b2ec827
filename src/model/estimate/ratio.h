/*
 * The ratio estimator. Each window observes a pair (y, x), and R = sum(y) / sum(x) over all that
 * are pooled. Its variance comes from the spread between the windows.
 */
#pragma once

struct ratio_sums {
    double y, x, yy, xy, xx;
};

void ratio_add(struct ratio_sums *sums, double y, double x);

/* Multiplies the weight of all windows so far. */
void ratio_decay(struct ratio_sums *sums, double kept);

/* 0 if there is no x. */
double ratio_of(const struct ratio_sums *sums);

/* How many windows of equal weight they are worth. */
double ratio_windows(const struct ratio_sums *sums);

/* Of R, widened as Student's t requires for so few windows. */
double ratio_variance(const struct ratio_sums *sums);

/* The same, where each window is itself the mean of several looks. */
double ratio_variance_of_means(const struct ratio_sums *sums, double looks);
