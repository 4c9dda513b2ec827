#include "output/report/finding_words.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "output/units.h"

const char *finding_severity(bool is_critical)
{
    return is_critical ? "critical" : "warning";
}

const char *const finding_subject_words[] = {
    [SUBJECT_GROUP] = "group",
    [SUBJECT_WORKER] = "worker",
    [SUBJECT_PROCESS] = "process",
};

/* A piece of evidence, in the unit that its name gives. */
static struct figure plain(const struct finding *finding, const char *name)
{
    double value = finding_evidence(finding, name);

    if (text_ends_with(name, "_ns"))
        return units_duration(value);
    if (text_ends_with(name, "_pct"))
        return units_percent(value / 100);
    return text_ends_with(name, "_per_s") || text_ends_with(name, "_mean") ? units_rate(value)
                                                                           : units_count(value);
}

static struct figure marked(const struct finding *finding, const char *name)
{
    struct figure figure;

    snprintf(figure.text, sizeof figure.text, "%s%.14s", finding->is_estimate ? "~" : "",
             plain(finding, name).text);
    return figure;
}

#define SAY(name) marked(finding, name).text
#define HAS(name) (finding_evidence(finding, name) >= 0)

static void name_culprits(FILE *out, const struct finding *finding)
{
    for (size_t i = 0; i < finding->culprit_count; i++) {
        const struct competitor *competitor = &finding->culprits[i];
        AUTO_FREE char *name = text_printable(competitor->name);

        fprintf(out, "%s", i ? ", " : " The CPU went to ");
        if (competitor->kind == COMPETITOR_TARGET)
            fprintf(out, "its own threads");
        else if (competitor->kind == COMPETITOR_FIBERPROF)
            fprintf(out, "fiberprof itself");
        else if (competitor->pid)
            fprintf(out, "%s (pid %d)", name, competitor->pid);
        else
            fprintf(out, "%s (outside this PID namespace)", name);
        fprintf(out, " for ~%s%s", units_duration((double)competitor->taken_ns).text,
                i + 1 == finding->culprit_count ? "." : "");
    }
}

static void describe_blocking(FILE *out, const struct finding *finding)
{
    fprintf(out, "Slept in the kernel while holding a worker:");
    if (HAS("blocked_ns"))
        fprintf(out, " %s in all%s", SAY("blocked_ns"), HAS("block_max_ns") ? "," : "");
    if (HAS("block_max_ns"))
        fprintf(out, " up to %s at a time", SAY("block_max_ns"));
    fprintf(out, ".");
}

static void describe_queue_delay(FILE *out, const struct finding *finding)
{
    if (HAS("wait_floor_ns")) {
        fprintf(out,
                "Fibers waited at least %s for a worker on average, with at least %s queued at a "
                "time. It may be far more; --mode exact measures it.",
                SAY("wait_floor_ns"), SAY("queue_len_floor"));
        return;
    }
    fprintf(out, "Fibers waited %s for a worker on average", SAY("wait_mean_ns"));
    if (HAS("wait_p99_ns"))
        fprintf(out, " (p99 %s)", SAY("wait_p99_ns"));
    fprintf(out, ", with %s queued at a time.", SAY("queue_len_mean"));
}

static void describe(FILE *out, const struct finding *finding)
{
    switch (finding->kind) {
    case FINDING_LONG_SLICE:
        fprintf(out, "Kept a worker for up to %s of CPU time; %s slice%s went past %s.",
                SAY("slice_cpu_max_ns"), SAY("long_slices"),
                finding_evidence(finding, "long_slices") == 1 ? "" : "s",
                plain(finding, "threshold_ns").text);
        break;
    case FINDING_BLOCKING_IN_FIBER:
        describe_blocking(out, finding);
        break;
    case FINDING_CPU_THROTTLED:
        fprintf(out, "The CPU quota stopped fibers for %s, %s of the time that they wanted a CPU.",
                SAY("throttled_ns"), SAY("throttled_pct"));
        break;
    case FINDING_CPU_CONTENTION:
        fprintf(out,
                "Workers waited %s for a CPU in mid-slice, %s of the time that they wanted one.",
                SAY("preempted_ns"), SAY("preempted_pct"));
        name_culprits(out, finding);
        break;
    case FINDING_QUEUE_DELAY:
        describe_queue_delay(out, finding);
        break;
    case FINDING_TINY_SLICES:
        fprintf(out, "%s slices a second do only %s of work each", SAY("slices_per_s"),
                SAY("slice_cpu_mean_ns"));
        if (HAS("scheduler_mean_ns"))
            fprintf(out, ", and the scheduler takes %s for each", SAY("scheduler_mean_ns"));
        fprintf(out, ".");
        break;
    case FINDING_IMBALANCE:
        fprintf(out, "Busy %s of the time with %s fibers waiting, while worker %.0f was idle %s.",
                SAY("busy_pct"), SAY("queue_len_mean"), finding_evidence(finding, "idle_tid"),
                SAY("idle_pct"));
        break;
    case FINDING_PARK_CHURN:
        fprintf(out,
                "Workers park %s times a second and take %s to wake. Spinning %s before parking "
                "would avoid %s of parks, for about %s of a core.",
                SAY("parks_per_s"), SAY("wakeup_mean_ns"), plain(finding, "spin_ns").text,
                SAY("avoided_pct"), plain(finding, "spin_core_pct").text);
        break;
    case FINDING_GC_PAUSES:
        fprintf(out, "The world was stopped for %s, %s of the time; the longest pause was %s%s.",
                SAY("pause_ns"), SAY("paused_pct"), HAS("pause_max_ns") ? "" : "at least ",
                SAY(HAS("pause_max_ns") ? "pause_max_ns" : "pause_max_low_ns"));
        break;
    default:
        fprintf(out, "Live fibers rose steadily, by %s in %s (%s a second).", SAY("fibers_gained"),
                plain(finding, "span_ns").text, SAY("fibers_per_s"));
    }
}

char *finding_message(const struct finding *finding)
{
    struct memstream stream;

    describe(memstream_open(&stream), finding);
    return memstream_close(&stream);
}
