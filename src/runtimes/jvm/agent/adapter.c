#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtimes/jvm/agent/agent.h"
#include "runtimes/jvm/agent/schedulers.h"
#include "runtimes/jvm/agent/socket.h"
#include "runtimes/jvm/agent/state.h"
#include "runtimes/jvm/hotspot/open.h"
#include "runtimes/usdt/usdt.h"
#include "sdk/jvm/native/abi.h"

#define LEAVE_WAIT_NS NS_PER_S

static char *read_text(const struct runtime *runtime, uint64_t address)
{
    char text[AGENT_NAME_BYTES];

    return process_read_string(runtime->process, address, text, sizeof text) && text[0]
               ? xstrdup(text)
               : NULL;
}

/* The name in the key is cut short, but outlasts the JVM. */
static char *agent_name_group(struct runtime *runtime, const struct group_key *key, char **location)
{
    char *name = read_text(runtime, key->address);

    if (location)
        *location = read_text(runtime, key->address + AGENT_NAME_BYTES);
    return name || !key->text[0] ? name : xasprintf("%.*s", GROUP_TEXT_MAX, key->text);
}

static bool agent_name_worker(struct runtime *runtime, uint64_t thread_pointer, char *out,
                              size_t size)
{
    return runtime_name_worker(agent_of(runtime)->plain, thread_pointer, out, size);
}

static bool agent_read_gc(struct runtime *runtime, struct gc_counters *counters)
{
    return runtime_read_gc(agent_of(runtime)->plain, counters);
}

static size_t agent_locate(struct runtime *runtime, uint64_t address, struct code_location *frames,
                           size_t capacity)
{
    return runtime_locate(agent_of(runtime)->plain, address, frames, capacity);
}

static struct unwind_result agent_unwind(struct runtime *runtime,
                                         const struct captured_stack *stack, uint64_t *addresses,
                                         size_t capacity)
{
    return runtime_unwind(agent_of(runtime)->plain, stack, addresses, capacity);
}

void agent_show(struct runtime *runtime, char *figures)
{
    agent_link_offer(&agent_of(runtime)->link, figures);
}

int64_t agent_take_recompile_ns(struct runtime *runtime, int64_t cpu_ns)
{
    return recompilation_take_ns(&agent_of(runtime)->recompilation, cpu_ns);
}

/* Closing the link also turns the hooks off, but perhaps only after we have exited. */
static void leave(struct agent_link *link)
{
    struct error ignored;
    char *answer = agent_link_ask(link, "leave\n", LEAVE_WAIT_NS, &ignored);
    long faults = answer ? strtol(strsep(&answer, "\t"), NULL, 10) : 0;

    if (faults > 0 && answer)
        notice("the agent's hooks failed %ld times, lately with %.100s, so events are missing; "
               "the application saw none of that",
               faults, answer);
}

static void agent_close(struct runtime *runtime)
{
    struct agent_runtime *agent = agent_of(runtime);

    if (agent->has_hooks_on)
        leave(&agent->link);
    agent_link_close(&agent->link);
    agent_forget_listed(agent);
    hotspot_close(agent->vm);
    free(agent->recompilation.compilers.items);
    runtime_close(agent->plain);
}

static struct agent_runtime *wrap(struct runtime *plain)
{
    struct agent_runtime *agent = xcalloc(1, sizeof *agent);

    agent->plain = plain;
    agent->link.fd = -1;
    agent->adapter = (struct adapter){
        .name = plain->adapter->name,
        .id = RUNTIME_usdt,
        .advice = plain->adapter->advice,
        .close = agent_close,
        .name_group = agent_name_group,
        .name_worker = agent_name_worker,
        .unwind = agent_unwind,
        .locate = agent_locate,
        .read_gc = agent_read_gc,
    };
    agent->runtime.adapter = &agent->adapter;
    agent->runtime.process = plain->process;
    agent->runtime.abilities = HAS_AGENT;
    agent->runtime.newest_known = plain->newest_known;
    agent->runtime.why_no_frames = plain->why_no_frames;
    agent->runtime.stack_traits = plain->stack_traits;
    memcpy(agent->runtime.version, plain->version, sizeof plain->version);
    return agent;
}

static int find_scheduler(struct agent_runtime *agent, const char *warning, struct error *error)
{
    struct runtime *runtime = &agent->runtime;
    char request[64];

    if (agent_link_open(&agent->link, runtime->process, agent->vm, warning, error) < 0)
        return -1;
    snprintf(request, sizeof request, "open\t%s\n", agent->adapter.name);

    const char *version = agent_link_ask(&agent->link, request, AGENT_WAIT_NS, error);
    if (version && *version)
        snprintf(runtime->version, sizeof runtime->version, "%s", version);
    return version ? 0 : -1;
}

/* The library has a probe for every event, but a scheduler's hooks fire only some. */
static unsigned abilities_hooked(const char *shows)
{
    return SHOWS_READY | SHOWS_SPAWNS | SHOWS_CURRENT_FIBER | SHOWS_WORKER_COUNTS |
           (strstr(shows, "steals") ? SHOWS_STEALS : 0) |
           (strstr(shows, "workers") ? SHOWS_PARKS | SHOWS_EXTERNAL_POLLS | SHOWS_HANDOFFS : 0);
}

/* The agent answers with the recompilation limit of the fiberprof that placed the hooks, since the
 * JVM may still be recompiling for that one. */
static const char *switch_on(struct agent_runtime *agent, const struct redefinition_loss *loss,
                             struct error *error)
{
    struct recompilation *recompilation = &agent->recompilation;
    char request[64];

    *recompilation = recompilation_start(agent->runtime.process->pid, loss);
    snprintf(request, sizeof request, "watch\t%" PRId64 "\n", recompilation->limit_ns);

    char *limit = agent_link_ask(&agent->link, request, AGENT_WAIT_NS, error);
    const char *shows = strsep(&limit, "\t");
    recompilation->limit_ns = limit ? strtoll(limit, NULL, 10) : 0;
    return shows;
}

static int start_measuring(struct agent_runtime *agent, const struct redefinition_loss *loss,
                           struct error *error)
{
    struct runtime *runtime = &agent->runtime;
    AUTO_FREE char *warning = recompilation_warning(loss);

    if (find_scheduler(agent, warning, error) < 0 ||
        usdt_borrow_probes(runtime, agent->link.module, error) < 0)
        return -1;

    const char *shows = switch_on(agent, loss, error);
    if (!shows)
        return -1;
    agent->has_hooks_on = true;
    runtime->abilities = HAS_AGENT | (runtime->abilities & abilities_hooked(shows));
    runtime->config.usdt.has_lasting_names = true;
    notice("the agent's hooks are on. They run at every switch, which --budget cannot limit. A "
           "slice that began before now is not seen");
    return 0;
}

static int open_for(struct agent_runtime *agent, enum runtime_use use, struct error *error)
{
    const struct process *process = agent->runtime.process;
    struct redefinition_loss loss = {0};

    if (use == RUNTIME_NAMES)
        return 0;
    if (hotspot_open(process, &agent->vm, error) < 0 ||
        (agent->vm &&
         agent_check_scheduler(agent->vm, process, agent->adapter.name, &loss, error) < 0))
        return -1;
    if (use == RUNTIME_MEASURES)
        return start_measuring(agent, &loss, error);
    if (find_scheduler(agent, NULL, error) < 0)
        return -1;
    agent->adapter.list = agent_list;
    agent->adapter.locate = agent_locate_listed;
    return 0;
}

struct runtime *agent_take_over(struct runtime *plain, const struct runtime_options *options)
{
    enum agent_support support = agent_support_for(plain->adapter->name);
    struct error error;

    if (support == AGENT_USELESS && options->use == RUNTIME_MEASURES)
        notice("--agent is for JVMs, and does nothing for the %s runtime", plain->adapter->name);
    if (support == AGENT_USELESS ||
        (options->use == RUNTIME_LISTS && support != AGENT_HOOKS_AND_LISTS))
        return plain;

    struct agent_runtime *agent = wrap(plain);
    if (open_for(agent, options->use, &error) == 0)
        return &agent->runtime;
    if (!process_has_ended(plain->process))
        notice("going on without the agent: %s", error.message);
    agent->plain = NULL;
    runtime_close(&agent->runtime);
    return plain;
}
