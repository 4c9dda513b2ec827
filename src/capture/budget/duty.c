#include "capture/budget/duty.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/random.h"

/* A constant duty may spend in one go what it earns in this time. */
#define DEPTH_NS (250 * NS_PER_MS)
#define SAVER_DEPTH_NS NS_PER_S

/* Makes a meter earn next to nothing while a window is open. */
#define WINDOW_STRETCH 65536

#define PAUSE_MIN_NS (120 * NS_PER_MS)

#define QUIET_SHARE 0.6
#define QUIET_WINDOWS_MIN 3
#define QUIET_WINDOWS_MAX 24
#define LASTING_NS (3 * NS_PER_S)

static void arm(struct meter *meter, int64_t depth_ns, int64_t now_ns)
{
    meter->due_ns = now_ns;
    meter->depth_ns = depth_ns;
}

void duty_reset(struct duty *duty)
{
    __atomic_store_n(&duty->meter->spent_ns, 0, __ATOMIC_SEQ_CST);
}

void duty_go_constant(struct duty *duty, double budget, int64_t now_ns)
{
    duty->meter->is_constant = duty->is_constant = true;
    duty->since_ns = now_ns;
    duty_refresh(duty, budget);
    arm(duty->meter, DEPTH_NS, now_ns);
}

void duty_refresh(struct duty *duty, double budget)
{
    if (duty->is_constant)
        duty->meter->stretch =
            budget > 0 ? (uint32_t)MIN(1 / (budget * duty->share[1]) + 1, 1e9) : 0;
}

void duty_let_save(struct duty *duty, bool saves)
{
    if (duty->is_constant)
        duty->meter->depth_ns = saves ? SAVER_DEPTH_NS : DEPTH_NS;
}

void duty_fall_back(struct duty *duty, int64_t now_ns)
{
    bool lasted = now_ns - duty->since_ns > LASTING_NS || duty->quiet_needed == 0;
    int64_t overdraft_ns = MAX((int64_t)(duty->meter->due_ns - duty->meter->depth_ns) - now_ns, 0);

    if (duty->is_constant && duty->meter->stretch)
        duty->total_paid_ns = duty->meter->total_ns - overdraft_ns / duty->meter->stretch;
    duty->meter->is_constant = duty->is_constant = false;
    duty->meter->stretch = 0;
    duty->quiet_windows = 0;
    duty->quiet_needed =
        lasted ? QUIET_WINDOWS_MIN : MIN(duty->quiet_needed * 2, QUIET_WINDOWS_MAX);
}

void duty_open(struct duty *duty, double budget, int64_t cycle_ns, int64_t now_ns)
{
    duty->since_ns = now_ns;
    duty->total_at_open_ns = duty->meter->total_ns;
    duty->meter->stretch = WINDOW_STRETCH;
    arm(duty->meter, (int64_t)(budget * duty->share[0] * (double)cycle_ns) * WINDOW_STRETCH,
        now_ns);
}

void duty_close(struct duty *duty, double budget, int64_t now_ns)
{
    double cost_ns = (double)(duty->meter->total_ns - duty->total_at_open_ns);
    double affordable_ns = budget * duty->share[1] * (double)(now_ns - duty->since_ns);

    duty->meter->stretch = 0;
    duty->quiet_windows = cost_ns <= affordable_ns * QUIET_SHARE ? duty->quiet_windows + 1 : 0;
}

int64_t duty_pay(struct duty *duty, double budget, int64_t extra_ns)
{
    uint64_t total_ns = duty->meter->total_ns;
    double cost_ns = (double)(total_ns - duty->total_paid_ns) + (double)extra_ns;

    duty->total_paid_ns = total_ns;
    return (int64_t)(cost_ns / (budget * duty->share[0]));
}

int64_t duty_depth_earning_ns(const struct duty *duty)
{
    return (int64_t)(DEPTH_NS * duty->share[1] / duty->share[0]);
}

int64_t duty_pause_ns(int64_t earning_ns)
{
    int64_t paying_ns = earning_ns + random_near(earning_ns / 8, 1);
    int64_t least_ns = random_near(PAUSE_MIN_NS, 0.3);

    return MAX(paying_ns, least_ns);
}
