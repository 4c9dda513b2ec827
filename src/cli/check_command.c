#include <stdarg.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/text.h"
#include "capture/budget/calibrate.h"
#include "capture/kernel/host.h"
#include "capture/kernel/targets.h"
#include "cli/children.h"
#include "cli/commands.h"
#include "runtimes/detect.h"

/* Prints one line of the checklist. */
__attribute__((format(printf, 3, 4))) static void say(const char *verdict, const char *subject,
                                                      const char *format, ...)
{
    va_list args;

    va_start(args, format);
    AUTO_FREE char *safe = text_printable_message(format, args);
    va_end(args);
    printf("%-5s %-13s %s\n", verdict, subject, safe);
}

/* Keeps the first failure's exit code in *status. */
static bool judge(bool has_passed, const char *subject, const char *if_passed,
                  const struct error *error, enum status *status)
{
    say(has_passed ? "ok" : "FAIL", subject, "%s", has_passed ? if_passed : error->message);
    if (!has_passed && *status == STATUS_OK)
        *status = error->status;
    return has_passed;
}

static void check_watchpoints(void)
{
    struct costs costs;
    struct error error;

    if (calibrate_watchpoints(&costs, &error) == 0)
        say("ok", "watchpoints", "they fire, at %.1f us a hit", (double)costs.hit_ns / 1e3);
    else
        say("warn", "watchpoints", "a runtime that needs them can only be sampled: %s",
            error.message);
}

/* This is what the oldest supported kernel is the first to have. */
static void check_iterators(struct loader *loader, enum status *status)
{
    struct error error;
    struct target *ourselves = loader_add_target(loader, getpid(), false, 0, &error);

    if (judge(ourselves, "threads", "those of one process can be visited, as since Linux 6.1",
              &error, status))
        loader_remove_target(loader, ourselves);
}

static void check_programs(bool has_uprobes, enum status *status)
{
    struct objects_options wanted = {1, .probes = has_uprobes, .samples = true, .gaps = true};
    struct error error;
    struct loader *loader = loader_open(&wanted, RUNTIME_NONE, &error);
    int result = loader ? 0 : -1;

    for (enum runtime_id runtime = 0; result == 0 && runtime < RUNTIME_COUNT; runtime++)
        result = objects_load(&loader->objects, runtime, &error);
    if (!judge(result == 0, "BPF programs", "the kernel accepts all of them", &error, status)) {
        loader_close(loader);
        return;
    }
    check_iterators(loader, status);
    judge(hooks_try(&loader->hooks, &error) == 0, "scheduler",
          "it can be hooked, and each CPU can be sampled", &error, status);
    if (loader->objects.has_multi_links)
        say("ok", "bursts", "probes can be attached and taken off together");
    else
        say("warn", "bursts",
            "no multi-uprobe links for a whole process (Linux 6.6.35, 6.10), so auto only "
            "samples");
    check_watchpoints();
    loader_close(loader);
}

static void check_host(enum status *status)
{
    struct utsname system;
    struct error error;

    uname(&system);
    say("ok", "kernel", "%s %s on %s", system.sysname, system.release, system.machine);
    bool can_load = judge(host_check_privilege(&error) == 0, "privilege", "may load BPF programs",
                          &error, status);
    can_load &=
        judge(host_check_btf(&error) == 0, "BTF", "the kernel describes its types", &error, status);
    bool has_uprobes = judge(host_check_uprobes(&error) == 0, "uprobes",
                             "user-space code can be probed", &error, status);
    if (can_load)
        check_programs(has_uprobes, status);
}

static void describe_runtime(const struct runtime *runtime)
{
    static const struct {
        enum ability ability;
        const char *subject, *if_present, *if_absent;
        const char *fix; /* for a runtime that fires our probes, and so can add more */
    } parts[] = {
        {SHOWS_READY, "waits", "queued and parked time can be measured",
         "queued and parked time will be null", "; the runtime needs a ready probe"},
        {SHOWS_STEALS, "steals", "they can be counted", "they will be null",
         "; the runtime needs a steal probe"},
        {SHOWS_PARKS, "workers", "their parks can be counted", "their parks will be null",
         "; the runtime needs a worker probe"},
        {SHOWS_IO_POLLS, "polls", "those for I/O can be counted", "io_polls will be null",
         "; the runtime needs a worker probe"},
        {SHOWS_CURRENT_FIBER, "sampling", "the current fiber can be read with no probe",
         "only probes show the current fiber", "; build the runtime with fiberprof/probes.h"},
    };

    char sites[48] = "a watchpoint on each worker";

    if (!runtime->watchpoints)
        snprintf(sites, sizeof sites, "%zu probe sites", runtime->sites.count);
    say("ok", "runtime", "%s%s%s, with %s", runtime->adapter->name, runtime->version[0] ? " " : "",
        runtime->version, sites);
    runtime_introduce(runtime);
    if (runtime->remark)
        say("warn", "fibers", "%s", runtime->remark);
    if (!runtime_has_sites(runtime)) {
        say("warn", "probes", "it can only be sampled: %s", runtime->why_no_sites.message);
        return;
    }
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        bool is_present = runtime->abilities & parts[i].ability;
        bool can_mend = !is_present && runtime->adapter->id == RUNTIME_usdt;

        say(is_present ? "ok" : "warn", parts[i].subject, "%s%s",
            is_present ? parts[i].if_present : parts[i].if_absent, can_mend ? parts[i].fix : "");
    }
}

static void check_target(const struct options *options, enum status *status)
{
    struct runtime *runtime = NULL;
    struct error error;
    struct process *process = process_open(options->pid, &error);

    if (!process) {
        judge(false, "process", NULL, &error, status);
        return;
    }
    say("ok", "process", "%s (pid %d)", process->command, process->pid);
    if (runtime_open(process, &options->runtime, &runtime, &error) == OPEN_DONE) {
        describe_runtime(runtime);
    } else {
        children_explain(options, &error);
        judge(false, "runtime", NULL, &error, status);
    }
    runtime_close(runtime);
    process_close(process);
}

int check_command(const struct options *options)
{
    enum status status = STATUS_OK;

    check_host(&status);
    if (options->pid)
        check_target(options, &status);
    return status;
}
