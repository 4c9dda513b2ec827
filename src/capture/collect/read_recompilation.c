/* What the target spends on compiling again the code that it discarded for the agent. */
#include "base/clock.h"
#include "capture/collect/poll.h"
#include "runtimes/jvm/agent/agent.h"

/* Less than this in all, or than this share of a poll period's CPU time, is taken to slow nothing.
 */
#define NOTICEABLE_NS (250 * NS_PER_MS)
#define NOTICEABLE_SHARE 0.05
/* Compilers rest while slow code gathers the profile that they need. */
#define LINGER_NS (500 * NS_PER_MS)

void recompilation_read(struct poll *poll)
{
    struct reader *reader = poll->reader;
    struct runtime *runtime = reader->runtime;
    const struct sources *sources = poll->sources;

    if (!(runtime->abilities & HAS_AGENT))
        return;

    int64_t taken_ns = agent_take_recompile_ns(runtime, sources->cpu_ns);
    poll->period.cost_ns += taken_ns;
    reader->recompiled_ns += taken_ns;
    if (reader->recompiled_ns >= NOTICEABLE_NS &&
        (double)taken_ns > NOTICEABLE_SHARE * (double)sources->cpu_ns)
        reader->slowed_until_ns = sources->end_ns + LINGER_NS;
    if (sources->end_ns - sources->duration_ns < reader->slowed_until_ns)
        poll->period.slowed_ns = sources->duration_ns;
}
