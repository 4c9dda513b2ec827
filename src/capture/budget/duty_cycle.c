#include "capture/budget/duty_cycle.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/random.h"

/* A constant duty cycle may spend in one go what it earns in this time. */
#define DEPTH_NS (250 * NS_PER_MS)
#define SAVER_DEPTH_NS NS_PER_S

/* Makes a token bucket earn next to nothing while a window is open. */
#define WINDOW_NS_PER_TOKEN 65536

#define PAUSE_MIN_NS (120 * NS_PER_MS)

#define QUIET_SHARE 0.6
#define QUIET_WINDOWS_MIN 3
#define QUIET_WINDOWS_MAX 24
#define LASTING_NS (3 * NS_PER_S)

static void arm(struct token_bucket *bucket, int64_t depth_ns, int64_t now_ns)
{
    bucket->due_ns = now_ns;
    bucket->depth_ns = depth_ns;
}

void duty_cycle_reset(struct duty_cycle *duty)
{
    __atomic_store_n(&duty->bucket->spent_ns, 0, __ATOMIC_SEQ_CST);
}

void duty_cycle_go_constant(struct duty_cycle *duty, double budget, int64_t now_ns)
{
    duty->bucket->is_constant = duty->is_constant = true;
    duty->since_ns = now_ns;
    duty_cycle_refresh(duty, budget);
    arm(duty->bucket, DEPTH_NS, now_ns);
}

void duty_cycle_refresh(struct duty_cycle *duty, double budget)
{
    if (duty->is_constant)
        duty->bucket->ns_per_token =
            budget > 0 ? (uint32_t)MIN(1 / (budget * duty->share[1]) + 1, 1e9) : 0;
}

void duty_cycle_let_save(struct duty_cycle *duty, bool saves)
{
    if (duty->is_constant)
        duty->bucket->depth_ns = saves ? SAVER_DEPTH_NS : DEPTH_NS;
}

void duty_cycle_fall_back(struct duty_cycle *duty, int64_t now_ns)
{
    bool lasted = now_ns - duty->since_ns > LASTING_NS || duty->quiet_needed == 0;
    int64_t overdraft_ns =
        MAX((int64_t)(duty->bucket->due_ns - duty->bucket->depth_ns) - now_ns, 0);

    if (duty->is_constant && duty->bucket->ns_per_token)
        duty->total_paid_ns = duty->bucket->total_ns - overdraft_ns / duty->bucket->ns_per_token;
    duty->bucket->is_constant = duty->is_constant = false;
    duty->bucket->ns_per_token = 0;
    duty->quiet_windows = 0;
    duty->quiet_needed =
        lasted ? QUIET_WINDOWS_MIN : MIN(duty->quiet_needed * 2, QUIET_WINDOWS_MAX);
}

void duty_cycle_open(struct duty_cycle *duty, double budget, int64_t cycle_ns, int64_t now_ns)
{
    duty->since_ns = now_ns;
    duty->total_at_open_ns = duty->bucket->total_ns;
    duty->bucket->ns_per_token = WINDOW_NS_PER_TOKEN;
    arm(duty->bucket, (int64_t)(budget * duty->share[0] * (double)cycle_ns) * WINDOW_NS_PER_TOKEN,
        now_ns);
}

void duty_cycle_close(struct duty_cycle *duty, double budget, int64_t now_ns)
{
    double cost_ns = (double)(duty->bucket->total_ns - duty->total_at_open_ns);
    double affordable_ns = budget * duty->share[1] * (double)(now_ns - duty->since_ns);

    duty->bucket->ns_per_token = 0;
    duty->quiet_windows = cost_ns <= affordable_ns * QUIET_SHARE ? duty->quiet_windows + 1 : 0;
}

int64_t duty_cycle_pay(struct duty_cycle *duty, double budget, int64_t extra_ns)
{
    uint64_t total_ns = duty->bucket->total_ns;
    double cost_ns = (double)(total_ns - duty->total_paid_ns) + (double)extra_ns;

    duty->total_paid_ns = total_ns;
    return (int64_t)(cost_ns / (budget * duty->share[0]));
}

int64_t duty_cycle_depth_earning_ns(const struct duty_cycle *duty)
{
    return (int64_t)(DEPTH_NS * duty->share[1] / duty->share[0]);
}

int64_t duty_cycle_pause_ns(int64_t earning_ns)
{
    int64_t paying_ns = earning_ns + random_near(earning_ns / 8, 1);
    int64_t least_ns = random_near(PAUSE_MIN_NS, 0.3);

    return MAX(paying_ns, least_ns);
}
