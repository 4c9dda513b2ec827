#include "model/estimate/ratio.h"

#include <math.h>

/* Two windows can agree by chance, and one has no spread at all. So one more is assumed, which is
 * off by this share. */
#define PRIOR_SPREAD 0.25

void ratio_add(struct ratio_sums *sums, double y, double x)
{
    sums->y += y;
    sums->x += x;
    sums->yy += y * y;
    sums->xy += x * y;
    sums->xx += x * x;
}

void ratio_decay(struct ratio_sums *sums, double kept)
{
    double square = kept * kept;

    *sums = (struct ratio_sums){sums->y * kept, sums->x * kept, sums->yy * square,
                                sums->xy * square, sums->xx * square};
}

double ratio_of(const struct ratio_sums *sums)
{
    return sums->x > 0 ? sums->y / sums->x : 0;
}

double ratio_windows(const struct ratio_sums *sums)
{
    return sums->xx > 0 ? sums->x * sums->x / sums->xx : 0;
}

double ratio_variance(const struct ratio_sums *sums)
{
    return ratio_variance_of_means(sums, 1);
}

double ratio_variance_of_means(const struct ratio_sums *sums, double looks)
{
    if (sums->xx <= 0)
        return 0;

    double ratio = ratio_of(sums), windows = ratio_windows(sums);
    double residuals = fmax(sums->yy - 2 * ratio * sums->xy + ratio * ratio * sums->xx, 0);
    double t_over_z = 1 + 1.5 / (windows + 1);
    double prior = pow(PRIOR_SPREAD * ratio / windows, 2) / looks;

    return (residuals / (sums->x * sums->x) + prior) * t_over_z * t_over_z;
}
