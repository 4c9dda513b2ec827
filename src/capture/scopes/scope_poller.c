#include "capture/scopes/scope_poller.h"

#include <poll.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/random.h"

#define SLEEP_MIN_NS (50 * NS_PER_US)
#define END_CHECK_NS NS_PER_MS
/* Rounds that are later than this are not made up for: they would all see the same moment. */
#define CATCH_UP_NS (100 * NS_PER_US)
#define SEARCH_NS (2 * NS_PER_MS)
#define REFRESH_NS (100 * NS_PER_MS)
#define REFRESH_SHARE 0.005
#define TIMED_EVERY 16 /* rounds */
/* A longer read was interrupted. */
#define READ_MAX_NS (2 * NS_PER_US)

static int refresh(struct scope_poller *poller, struct error *error)
{
    int64_t before_ns = thread_cpu_ns();

    if (scopes_refresh(poller->scopes, error) < 0)
        return -1;

    int64_t took_ns = thread_cpu_ns() - before_ns;
    int64_t paced_ns = (int64_t)((double)took_ns / REFRESH_SHARE);
    bool exist = scopes_exist(poller->scopes);
    int64_t wait_ns = exist ? MAX(REFRESH_NS, paced_ns) : MAX(SEARCH_NS, paced_ns / 10);
    poller->refresh_ns = now_ns() + MIN(wait_ns, NS_PER_S);
    if (exist && !poller->first_ns)
        poller->first_ns = poller->due_ns = now_ns();
    return 0;
}

/* From a half to one and a half periods, so as not to keep step with the program. */
static int64_t next_period_ns(struct scope_poller *poller)
{
    int64_t period_ns = NS_PER_S / poller->rate_hz;

    poller->chance = poller->chance * 6364136223846793005U + 1442695040888963407U;
    return period_ns / 2 + (int64_t)((poller->chance >> 32) * (uint64_t)(period_ns + 1) >> 32);
}

static void time_read(struct scope_poller *poller, size_t stack)
{
    int64_t before_ns = now_ns();
    bool has_changed = scopes_has_changed(poller->scopes, stack);
    int64_t took_ns = now_ns() - before_ns;

    if (took_ns < READ_MAX_NS) {
        poller->timed[has_changed].count++;
        poller->timed[has_changed].total_ns += took_ns;
    }
}

static void take_round(struct scope_poller *poller, int64_t time_ns)
{
    size_t count = scopes_count_stacks(poller->scopes);

    if (count && poller->rounds % TIMED_EVERY == 1)
        time_read(poller, (size_t)(poller->rounds / TIMED_EVERY) % count);
    for (size_t i = 0; i < count; i++) {
        struct scope_reading reading = scopes_read_stack(poller->scopes, i);

        poller->changes += reading.has_changed;
        poller->torn += reading.outcome == SCOPE_TORN;
        if (reading.outcome == SCOPE_OPEN)
            poller->visit(poller->context, time_ns, reading.path);
    }
    poller->rounds++;

    int64_t next_ns = poller->due_ns + next_period_ns(poller);
    poller->due_ns = MAX(next_ns, time_ns - CATCH_UP_NS);
}

static void sleep_for(struct scope_poller *poller, int64_t span_ns)
{
    struct timespec timeout = clock_span(span_ns);
    struct pollfd end = {scopes_process(poller->scopes)->pidfd, POLLIN, 0};

    poller->has_ended = ppoll(&end, 1, &timeout, NULL) > 0;
}

int scope_poller_run(struct scope_poller *poller, int64_t until_ns, struct error *error)
{
    int64_t time_ns = now_ns(), checked_ns = 0;

    if (!poller->chance) {
        poller->chance = (uint64_t)random_near(INT64_MAX / 2, 0.9);
        prctl(PR_SET_TIMERSLACK, 1);
    }
    for (; time_ns < until_ns && !poller->has_ended; time_ns = now_ns()) {
        int64_t wake_ns = MIN(poller->refresh_ns, until_ns);

        if (poller->first_ns)
            wake_ns = MIN(wake_ns, poller->due_ns);
        if (time_ns >= poller->refresh_ns) {
            if (refresh(poller, error) < 0)
                return -1;
        } else if (wake_ns - time_ns >= SLEEP_MIN_NS || time_ns - checked_ns >= END_CHECK_NS) {
            sleep_for(poller, wake_ns - time_ns >= SLEEP_MIN_NS ? wake_ns - time_ns : 0);
            checked_ns = now_ns();
        } else if (poller->first_ns && time_ns >= poller->due_ns) {
            take_round(poller, time_ns);
        }
    }
    if (poller->first_ns)
        poller->polled_ns = time_ns - poller->first_ns;
    return 0;
}

double scope_poller_miss_ns(const struct scope_poller *poller)
{
    const __typeof__(*poller->timed) *same = &poller->timed[0], *changed = &poller->timed[1];

    if (!changed->count)
        return -1;
    /* With nothing to compare with, the clock's own time stays in, which errs on the high side. */
    double base_ns = same->count ? (double)same->total_ns / (double)same->count : 0;
    return MAX((double)changed->total_ns / (double)changed->count - base_ns, 0);
}
