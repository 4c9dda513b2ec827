#include "cli/verdict.h"

#include <stdio.h>

#include "runtimes/jvm/agent/agent.h"

static const char *explain(const struct snapshot *summary, enum finding_kind kind, bool has_agent)
{
    if (summary->quality.unjudged[kind] == UNJUDGED_BRIEF)
        return kind == FINDING_FIBER_GROWTH ? "it needs a run of about 4 s"
                                            : "it needs a run of 400 ms";
    if (summary->quality.unjudged[kind] == UNJUDGED_SLOWED)
        return "the JVM was compiling again what it had discarded for the agent; run again once it "
               "is warm";
    if (summary->quality.unjudged[kind] == UNJUDGED_MODE)
        return "the probes that it needs were off; use --mode exact";
    if (agent_support_for(summary->runtime) != AGENT_USELESS && !has_agent &&
        kind != FINDING_GC_PAUSES)
        return "this runtime shows what it needs only with --agent";
    return "this runtime does not show what it needs; leave it out of --fail-on";
}

void verdict_add(struct verdict *verdict, const struct options *options,
                 const struct snapshot *summary, bool has_agent)
{
    verdict->has_activity |= snapshot_is_active(summary);
    vec_each (finding, &summary->findings) {
        if (options->fail_on >> finding->kind & 1 && verdict->match.status == STATUS_OK)
            error_set(&verdict->match, STATUS_FINDINGS, "--fail-on matched %s in %.200s (pid %d)",
                      finding_table[finding->kind].name,
                      finding->subject ? finding->subject : "(unnamed)", summary->pid);
    }
    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++) {
        enum unjudged why = summary->quality.unjudged[kind];

        /* A supervisor may be idle while its children do the work. */
        if (why == JUDGED || why == UNJUDGED_IDLE)
            continue;
        if (!(options->must_judge >> kind & 1))
            verdict->skipped |= options->fail_on & 1U << kind;
        else if (verdict->unjudged.status == STATUS_OK)
            error_set(&verdict->unjudged, STATUS_UNJUDGED,
                      "--fail-on could not judge %s in %.200s (pid %d): %s",
                      finding_table[kind].name, summary->command, summary->pid,
                      explain(summary, kind, has_agent));
    }
}

static void name_skipped(unsigned skipped)
{
    char names[FINDING_KINDS * 32];
    int used = 0;

    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++) {
        if (skipped >> kind & 1)
            used += snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "",
                             finding_table[kind].name);
    }
    if (used)
        notice("--fail-on any could not judge %s", names);
}

void verdict_give(const struct verdict *verdict, struct error *error)
{
    name_skipped(verdict->skipped);
    if (verdict->match.status != STATUS_OK)
        *error = verdict->match;
    else if (verdict->unjudged.status != STATUS_OK)
        *error = verdict->unjudged;
    else if (!verdict->has_activity)
        error_set(error, STATUS_UNJUDGED,
                  "--fail-on could not judge: no fiber ran or waited for a worker; put the program "
                  "under load while it is measured");
}
