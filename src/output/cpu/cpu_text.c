#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "output/cpu/cpu_write.h"
#include "output/style.h"
#include "output/units.h"
#include "output/width.h"

#define NAME_COLUMNS 15
#define NEGLIGIBLE_SHARE 0.01

static const struct {
    const char *label, *meaning;
    const char *cause; /* ends "mostly because" */
} words[CPU_FIELD_COUNT] = {
    [CPU_TASK_CLOCK] = {"task-clock", "what perf stat shows", NULL},
    [CPU_ON_CPU] = {"on-cpu", "our own clock, from switch to switch", NULL},
    [CPU_SCHEDSTAT] = {"schedstat", "what the scheduler charged; CPU quotas count this", NULL},
    [CPU_PROC_STAT] = {"/proc", "utime + stime: what top and ps show", NULL},
    [CPU_TEARDOWN] = {"thread exits", "perf lets go of a thread before it is done exiting",
                      "perf misses the end of each thread's exit"},
    [CPU_WAKEUP] = {"wake-ups", "the scheduler starts and stops its clock ahead of the switch",
                    "the scheduler's clock changes hands at a wake-up, not at the switch"},
    [CPU_STEAL] = {"hypervisor steal", "the host ran something else; perf counts on regardless",
                   "the hypervisor took the CPU away, and perf counts that time"},
    [CPU_IRQ_EXCLUDED] = {"interrupts", "as far as this kernel keeps them out of /proc",
                          "perf counts interrupts, which this kernel keeps out of /proc"},
    [CPU_TICK_LAG] = {"tick lag", "a running thread's sum is up to one timer tick old",
                      "/proc is up to one timer tick behind"},
    [CPU_TICK_ROUNDING] = {"tick rounding", "/proc rounds utime and stime down to 10ms",
                           "/proc counts in steps of 10ms"},
    [CPU_UNEXPLAINED] = {"unexplained", "includes the switches themselves, which perf leaves out",
                         "of something that was not measured"},
};

static struct figure milliseconds(int64_t ns, bool with_sign, bool is_estimate)
{
    struct figure figure = {"-"};
    /* What rounds to nothing has no sign. */
    double ms = fabs((double)ns) < 50 * NS_PER_US ? 0 : (double)ns / NS_PER_MS;

    if (ns != CPU_UNKNOWN)
        snprintf(figure.text, sizeof figure.text, "%s%s%.*f", is_estimate ? "~" : "",
                 with_sign && ms > 0 ? "+" : "", ms < 1e6 ? 1 : 0, ms);
    return figure;
}

static struct figure rate(const struct cpu_audit *audit, int64_t count)
{
    return units_rate((double)count * NS_PER_S / (double)audit->duration_ns);
}

static void write_heading(FILE *out, const char *text, bool color)
{
    fprintf(out, "\n%s%s%s\n", style_on(STYLE_BOLD, color), text, style_off(STYLE_BOLD, color));
}

static void write_counters(FILE *out, const struct cpu_audit *audit, bool color)
{
    write_heading(out, "COUNTER                    MS    CPUS", color);
    for (enum cpu_field field = CPU_TASK_CLOCK; field <= CPU_PROC_STAT; field++) {
        int64_t ns = audit->totals.of[field];
        char cpus[16] = "-";

        if (ns != CPU_UNKNOWN)
            snprintf(cpus, sizeof cpus, "%.3f", (double)ns / (double)audit->duration_ns);
        fprintf(out, "%-18s %10s %7s  %s\n", words[field].label,
                milliseconds(ns, false, false).text, cpus, words[field].meaning);
    }
}

static void write_verdict(FILE *out, const int64_t *of, enum cpu_field goal, enum cpu_field largest)
{
    int64_t gap_ns = cpu_difference(of[goal], of[CPU_TASK_CLOCK]);

    if (gap_ns == CPU_UNKNOWN || of[CPU_TASK_CLOCK] == 0)
        return;

    double share = (double)llabs(gap_ns) / (double)of[CPU_TASK_CLOCK];
    if (share < NEGLIGIBLE_SHARE)
        fprintf(out, "\n%s and perf agree within 1%%.\n", words[goal].label);
    else
        fprintf(out, "\n%s shows %s %s than perf,\nmostly because %s.\n", words[goal].label,
                units_percent(share).text, gap_ns > 0 ? "more" : "less", words[largest].cause);
}

static void write_parts(FILE *out, const int64_t *of, bool color)
{
    enum cpu_field goal = of[CPU_PROC_STAT] == CPU_UNKNOWN ? CPU_SCHEDSTAT : CPU_PROC_STAT;
    int direction = of[goal] > of[CPU_TASK_CLOCK] ? 1 : -1;
    enum cpu_field largest = CPU_UNEXPLAINED;
    int64_t largest_ns = 0;

    write_heading(out,
                  goal == CPU_PROC_STAT ? "TASK-CLOCK TO /PROC        MS"
                                        : "TASK-CLOCK TO SCHEDSTAT    MS",
                  color);
    for (enum cpu_field part = 0; part < CPU_FIELD_COUNT; part++) {
        int64_t ns = of[part] == CPU_UNKNOWN ? CPU_UNKNOWN : cpu_part_sign(part) * of[part];

        if (!cpu_part_sign(part))
            continue;
        fprintf(out, "%-18s %10s  %s\n", words[part].label, milliseconds(ns, true, false).text,
                words[part].meaning);
        if (ns != CPU_UNKNOWN && direction * ns > largest_ns) {
            largest = part;
            largest_ns = direction * ns;
        }
    }
    write_verdict(out, of, goal, largest);
}

static void write_activity(FILE *out, const struct cpu_audit *audit)
{
    const int64_t *of = audit->totals.of;

    fprintf(out, "The threads left the CPU %s times a second, %s of them to park.\n",
            rate(audit, of[CPU_SWITCHES]).text, rate(audit, of[CPU_PARKS]).text);
    fprintf(out, "Hard interrupts took %s of their time and soft ones %s%s.\n",
            units_duration((double)of[CPU_HARDIRQ]).text,
            units_duration((double)of[CPU_SOFTIRQ]).text,
            of[CPU_IRQ_EXCLUDED] == 0 ? ", which all four counters include" : "");
    if (audit->began_count)
        fprintf(out, "Threads that began meanwhile: %zu, which used %s.\n", audit->began_count,
                units_duration((double)of[CPU_BEGAN]).text);
    if (audit->exited_count)
        fprintf(out,
                "Threads that exited: %zu, which used %s. A sum over /proc/PID/task misses that.\n",
                audit->exited_count, units_duration((double)of[CPU_EXITED]).text);
}

static void write_threads(FILE *out, const struct cpu_audit *audit, bool color)
{
    write_heading(out,
                  "    TID NAME            TASK-CLOCK     ON-CPU  SCHEDSTAT      /PROC "
                  "UNEXPLAINED SWITCH/S PARK/S",
                  color);
    vec_each (thread, &audit->threads) {
        const int64_t *of = thread->figures.of;
        bool is_estimate = thread->is_task_clock_estimated;
        AUTO_FREE char *name = width_fit(thread->name, NAME_COLUMNS);

        fprintf(out, "%7d %s%*s", thread->tid, name, NAME_COLUMNS - width_of(name), "");
        for (enum cpu_field field = CPU_TASK_CLOCK; field <= CPU_PROC_STAT; field++)
            fprintf(out, " %10s",
                    milliseconds(of[field], false, is_estimate && field == CPU_TASK_CLOCK).text);
        fprintf(out, " %11s %8s %6s%s\n", milliseconds(of[CPU_UNEXPLAINED], true, is_estimate).text,
                rate(audit, of[CPU_SWITCHES]).text, rate(audit, of[CPU_PARKS]).text,
                thread->exited  ? " gone"
                : thread->began ? " new"
                                : "");
    }
    if (audit->threads.count < audit->thread_count)
        fprintf(out, "and %zu more, which the totals include; --top sets how many are listed\n",
                audit->thread_count - audit->threads.count);
    fputs("Times are in ms. ~ marks an estimate, and - what was not measured.\n", out);
}

void cpu_write_text(FILE *out, const struct cpu_audit *audit, bool color)
{
    AUTO_FREE char *command = width_fit(audit->command, 2 * NAME_COLUMNS);

    fprintf(out, "%s (pid %d), %zu thread%s, %s\n", command, audit->pid, audit->thread_count,
            audit->thread_count == 1 ? "" : "s", units_duration((double)audit->duration_ns).text);
    write_counters(out, audit, color);
    write_parts(out, audit->totals.of, color);
    write_activity(out, audit);
    write_threads(out, audit, color);
}
