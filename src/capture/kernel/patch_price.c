#include "capture/kernel/patch_price.h"

#include <sys/param.h>

#include "base/clock.h"

#define ALWAYS_LIKELY_NS NS_PER_MS

/*
 * Patching holds up the target about as long as it keeps us busy, and so does undoing it. But the
 * kernel spins until each CPU has answered, so we are also busy for as long as a hypervisor has
 * paused one. That is not our doing, and unlike a true rise in the price it does not come again.
 */
int64_t patch_cost_ns(struct patch_price *price, size_t sites, int64_t took_ns)
{
    int64_t likely_ns = MAX(2 * MAX(price->took_ns[0], price->took_ns[1]), ALWAYS_LIKELY_NS);
    int64_t held_ns = sites > price->sites ? took_ns : MIN(took_ns, likely_ns);

    *price = (struct patch_price){sites, {took_ns, price->took_ns[0]}};
    return 2 * held_ns;
}
