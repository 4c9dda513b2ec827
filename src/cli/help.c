#include "cli/help.h"

#include <string.h>

#define LABEL_COLUMNS 24
#define LINE_COLUMNS 100

static const char *const details[] = {
    [COMMAND_REPORT] =
        "Examples:\n"
        "  sudo fiberprof -p 4121                           a report each second, then a summary\n"
        "  sudo fiberprof -p 4121 -i 0 -d 10                one summary of ten seconds\n"
        "  sudo fiberprof -p 4121 --by fiber --sort queued  the fibers that wait most for a "
        "worker\n"
        "  sudo fiberprof -p 4121 --format json | jq .totals\n"
        "  sudo fiberprof -p 4121 --children                a supervisor and each of its workers\n"
        "  sudo fiberprof --mode exact -- ./server --port 8080\n"
        "\n"
        "Reading a report:\n"
        "  A fiber is what the runtime schedules, a worker is a thread that runs fibers, and a\n"
        "  group is all fibers of one name. A slice is one stay of a fiber on a worker. A gap is\n"
        "  time within a slice in which the worker was off the CPU: blocked in the kernel,\n"
        "  preempted by another thread, or throttled by a CPU quota. ~ marks a figure that is\n"
        "  uncertain by over 10%, and - one that was not measured or is too uncertain.\n"
        "\n"
        "Findings, with their default thresholds:\n"
        "  long_slice=10ms (50ms in Go, 100ms in Dart)  blocking_in_fiber=50ms\n"
        "  cpu_throttled=5%  cpu_contention=20%  queue_delay=10ms  tiny_slices=2us  imbalance=60%\n"
        "  park_churn=2000/s  gc_pauses=10ms  fiber_growth=500\n"
        "  --fail-on exits 7 if a kind that it names could not be measured, or if no fiber ran or\n"
        "  waited for a worker. With any, kinds that could not be measured are only listed.\n"
        "\n"
        "Overhead:\n"
        "  exact probes every switch, at a few microseconds each, which can halve the speed of a\n"
        "  busy server. sample puts no probe in the target. auto is exact while that fits\n"
        "  --budget, and otherwise combines samples with short bursts of probes. Each report's\n"
        "  first line shows the current cost.\n",
    [COMMAND_PROFILE] =
        "Without --format, the ending of -o chooses: .pprof, .prof, .pb.gz, .folded, .collapsed "
        "or\n"
        ".html.\n"
        "\n"
        "Examples:\n"
        "  sudo fiberprof profile -p 4121 -d 10                  the functions that use the CPU\n"
        "  sudo fiberprof profile -p 4121 -d 10 -o cpu.html      a flame graph\n"
        "  sudo fiberprof profile -p 4121 -d 10 -o cpu.pb.gz     for pprof\n"
        "  sudo fiberprof profile -p 4121 -d 10 --off-cpu        where fibers hold up their "
        "worker\n"
        "  sudo fiberprof profile -p 4121 --scopes -F 100000     time by the program's own labels\n"
        "  sudo fiberprof profile --group main.worker -- ./server\n"
        "\n"
        "Overhead:\n"
        "  Each sample costs the target some microseconds, so the cost grows with -F.\n",
    [COMMAND_DUMP] =
        "Examples:\n"
        "  sudo fiberprof dump -p 4121 --top 5               the stacks that most fibers share\n"
        "  sudo fiberprof dump -p 4121 --group main.worker\n"
        "  sudo fiberprof dump -p 4121 --format json | jq '.fibers[].wait'\n"
        "\n"
        "SIGUSR1 makes a running report print a dump too.\n"
        "\n"
        "Overhead:\n"
        "  Fibers are read from memory, with no probe. A runtime that keeps no list of them is\n"
        "  watched for -d instead, and only the fibers seen are listed. --mode exact then gives\n"
        "  the state of each even in a busy process, at a few microseconds a switch.\n",
    [COMMAND_TRACE] =
        "An -o that ends in .gz is compressed. stats and convert read the file.\n"
        "\n"
        "Examples:\n"
        "  sudo fiberprof trace -p 4121 -o app.trace.gz       ten seconds of every event\n"
        "  sudo fiberprof trace -p 4121 --min-duration 10ms   long slices, gaps and pauses\n"
        "  sudo fiberprof trace -p 4121 --fiber 17            the life of one fiber\n"
        "  sudo fiberprof trace -e sched,os,gc,cpu -o app.trace -- ./server\n"
        "\n"
        "Overhead:\n"
        "  A trace probes every switch, as --mode exact does, which can halve the speed of a busy\n"
        "  server. Filters shorten the trace, but hardly lower its cost. -e cpu alone needs no\n"
        "  probe. A slow reader never slows the target: a trace.lost line counts what it missed.\n",
    [COMMAND_CPU] =
        "With -p it stops after 5s, unless -d says otherwise (-d 0: never).\n"
        "\n"
        "Examples:\n"
        "  sudo fiberprof cpu -p 4121           four counters, and the parts of their difference\n"
        "  sudo fiberprof cpu -- ./benchmark    the same for a command's whole run\n"
        "\n"
        "Overhead:\n"
        "  No probe goes into the target. Each of its context switches and interrupts is timed.\n",
    [COMMAND_STATS] =
        "FILE is a trace of fiberprof's or Crystal's, plain or gzipped; - is standard input.\n"
        "\n"
        "Examples:\n"
        "  fiberprof stats app.trace.gz\n"
        "  fiberprof stats app.trace --by fiber --top 5    the fibers with the most events\n"
        "  fiberprof stats app.trace --format json | jq .events\n",
    [COMMAND_CONVERT] =
        "FILE is a trace, plain or gzipped; - is standard input. Every format but timeline needs\n"
        "the trace's cpu section. Without --format, the ending of -o chooses: .json (a timeline),\n"
        ".html, .pprof, .prof, .pb.gz, .folded or .collapsed.\n"
        "\n"
        "Examples:\n"
        "  fiberprof convert app.trace -o timeline.json    for Perfetto\n"
        "  fiberprof convert app.trace -o cpu.html         a flame graph\n"
        "  fiberprof convert app.trace -o cpu.pb.gz        for pprof\n",
    [COMMAND_TOP] =
        "Enter opens a group and then a fiber, < and > sort, / filters, q quits, and ? lists the\n"
        "other keys. A command's own output is held until the screen is gone.\n"
        "\n"
        "Examples:\n"
        "  sudo fiberprof top -p 4121\n"
        "  sudo fiberprof top --sort blocked -- ./server\n"
        "\n"
        "Overhead:\n"
        "  As for a report; see fiberprof --help. The first line shows the current cost.\n",
    [COMMAND_SERVE] =
        "Routes:\n"
        "  /                     a live page           /metrics   for Prometheus\n"
        "  /ws                   reports and scopes    /healthz\n"
        "  /debug/pprof/profile?pid=PID&seconds=30\n"
        "  Without a token, a target's reports, scopes and profiles go only to root, the user who\n"
        "  ran sudo, and its owner.\n"
        "\n"
        "Examples:\n"
        "  sudo fiberprof serve -p 4121 -p 4188\n"
        "  sudo fiberprof serve --name 'api-*'\n"
        "  sudo fiberprof serve --cgroup /system.slice --listen :9747 --token-file /etc/token\n"
        "\n"
        "Overhead:\n"
        "  As for a report, and --budget is each target's own. A profile adds its samples.\n",
    [COMMAND_LIST] = "Examples:\n"
                     "  sudo fiberprof list\n"
                     "  sudo fiberprof list --runtime go --format json | jq '.processes[].pid'\n",
    [COMMAND_CHECK] = "Examples:\n"
                      "  sudo fiberprof check            this kernel and these privileges\n"
                      "  sudo fiberprof check -p 4121    and that process's runtime\n",
};

static const char agent_cost[] =
    "Agent:\n"
    "  --agent adds queue delay and steals to virtual threads, and every fiber to cats-effect.\n"
    "  The first time, the JVM discards compiled code (before JDK 23, all of it), which can slow\n"
    "  a busy server to a third for tens of seconds. The hooks cost up to a microsecond a switch,\n"
    "  beyond --budget. They go off when fiberprof ends, but the agent stays until the JVM does:\n"
    "  a thread, a few megabytes, and a fraction of a microsecond a switch.\n";

static const char exit_codes[] =
    "Exit codes:\n"
    "  0 done    2 wrong usage        4 missing privilege or kernel feature\n"
    "  1 failed  3 no such process    5 no supported runtime in the process\n"
    "  6 --fail-on matched            7 --fail-on could not judge\n";

static void print_usage(FILE *out, const struct command_spec *command)
{
    const char *space = command->name ? " " : "";
    const char *name = command->name ? command->name : "";

    fprintf(out, "%s.\n\nUsage:\n", command->summary);
    if (command->needs_target)
        fprintf(out, "  fiberprof%s%s -p PID [options]\n  fiberprof%s%s [options] -- CMD ARGS\n",
                space, name, space, name);
    else if (command->command == COMMAND_SERVE)
        fprintf(out, "  fiberprof %s {-p PID | --name PATTERN | --cgroup PATH}... [options]\n",
                name);
    else if (command->command == COMMAND_DUMP)
        fprintf(out, "  fiberprof %s -p PID [options]\n", name);
    else
        fprintf(out, "  fiberprof%s%s%s [options]\n", space, name,
                grammar_reads_file(command->command) ? " FILE" : "");
    if (command->name)
        return;

    fputs("\nOther commands, each with its own --help:\n", out);
    for (const struct command_spec *other = grammar_commands; other->summary; other++) {
        if (other->name)
            fprintf(out, "  %-*s%s\n", LABEL_COLUMNS, other->name, other->summary);
    }
}

char *help_of_option(const struct command_spec *command, const struct option_spec *option)
{
    AUTO_FREE char *choices = strcmp(option->name, "format") == 0
                                  ? grammar_list_formats(command->formats)
                              : strcmp(option->name, "runtime") == 0 ? grammar_list_runtimes()
                                                                     : xstrdup("");

    return xasprintf("%s%s", choices, option->help);
}

static void print_options(FILE *out, const struct command_spec *command)
{
    fputs("\nOptions:\n", out);
    for (const struct option_spec *spec = grammar_options; spec->name; spec++) {
        char letter[4] = "";

        if (!(spec->commands & BIT(command->command)))
            continue;
        if (spec->letter)
            snprintf(letter, sizeof letter, "-%c,", spec->letter);

        AUTO_FREE char *label = xasprintf("%-3s --%s %s", letter, spec->name, spec->value ?: "");
        AUTO_FREE char *help = help_of_option(command, spec);
        fprintf(out, "  %-*s%s\n", LABEL_COLUMNS, label, help);
    }
    fprintf(out, "  %-*s%s\n", LABEL_COLUMNS, "-h, --help", "show this help");
    fprintf(out, "  %-*s%s\n\n", LABEL_COLUMNS, "-V, --version", "show the version");
}

static void print_sort_keys(FILE *out)
{
    int used = LINE_COLUMNS;

    fputs("Keys for --sort, in which _ns may be left out:", out);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        const char *name = metric_table[metric].name;

        if (used + 1 + strlen(name) > LINE_COLUMNS - 8)
            used = fprintf(out, "\n ") - 1;
        used += fprintf(out, " %s", name);
    }
    fputs("\n\n", out);
}

static bool takes(const struct command_spec *command, const char *option)
{
    for (const struct option_spec *spec = grammar_options; spec->name; spec++) {
        if ((spec->commands & BIT(command->command)) && strcmp(spec->name, option) == 0)
            return true;
    }
    return false;
}

void help_print(FILE *out, const struct options *options)
{
    const struct command_spec *command = grammar_command(options->help_topic);

    if (options->command == COMMAND_VERSION) {
        fputs("fiberprof " FIBERPROF_VERSION "\n", out);
        return;
    }
    print_usage(out, command);
    print_options(out, command);
    if (takes(command, "sort"))
        print_sort_keys(out);
    fprintf(out, "%s\n%s%s", details[command->command], takes(command, "agent") ? agent_cost : "",
            exit_codes);
    if (command->needs_target)
        fputs("  With -- CMD, the command's own status comes first if it is not 0.\n", out);
}
