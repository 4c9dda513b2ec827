#include "cli/grammar.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "bpf/abi/trace.h"
#include "capture/scopes/scope_poller.h"
#include "cli/finding_options.h"
#include "cli/serve_options.h"
#include "cli/values.h"
#include "output/words.h"
#include "runtimes/detect.h"

#define INTERVAL_MIN_NS (10 * NS_PER_MS)
#define TIME_MAX_NS (NS_PER_S * 3600 * 24 * 365)
#define ALL_WORDS (~0U)

static const char *const format_words[] = {
    [FORMAT_TEXT] = "text",         [FORMAT_JSON] = "json",     [FORMAT_CSV] = "csv",
    [FORMAT_PPROF] = "pprof",       [FORMAT_FOLDED] = "folded", [FORMAT_HTML] = "html",
    [FORMAT_TIMELINE] = "timeline",
};

static char *list_words(const char *const *words, size_t count, unsigned allowed)
{
    char *list = xstrdup("");

    allowed &= BIT(count) - 1;
    for (size_t i = 0; i < count; i++) {
        if (!(allowed & BIT(i)))
            continue;
        allowed &= ~BIT(i);

        char *longer = xasprintf("%s%s%s", list, !*list ? "" : allowed ? ", " : " or ", words[i]);
        free(list);
        list = longer;
    }
    return list;
}

char *grammar_list_formats(unsigned formats)
{
    return list_words(format_words, ARRAY_SIZE(format_words), formats);
}

char *grammar_list_runtimes(void)
{
#define X(identifier) identifier##_adapter.name,
    const char *const words[] = {RUNTIMES(X)};
#undef X

    return list_words(words, ARRAY_SIZE(words), ALL_WORDS);
}

/* Sets `*index`, which may be an enum, to that of `value` among the allowed words. */
static int choose(const char *value, const char *const *words, size_t count, unsigned allowed,
                  unsigned *index, struct error *error)
{
    for (*index = 0; *index < count; ++*index) {
        if ((allowed & BIT(*index)) && strcmp(value, words[*index]) == 0)
            return 0;
    }

    AUTO_FREE char *list = list_words(words, count, allowed);
    return expected(error, "%s", list);
}

static int set_pid(struct options *options, const char *value, struct error *error)
{
    uint64_t pid;

    if (!values_integer(value, 1, INT_MAX, &pid))
        return expected(error, "one process id; pgrep finds it by name");
    options->pid = (pid_t)pid;
    return 0;
}

static int set_interval(struct options *options, const char *value, struct error *error)
{
    int64_t *ns = &options->interval_ns;

    if (!values_duration(value, ns) || (*ns > 0 && *ns < INTERVAL_MIN_NS) || *ns > TIME_MAX_NS)
        return expected(error, "a time from 10ms to a year, such as 500ms or 5s, or 0 for the "
                               "summary alone");
    return 0;
}

static int set_refresh(struct options *options, const char *value, struct error *error)
{
    if (set_interval(options, value, error) < 0 || options->interval_ns == 0)
        return expected(error, "a time from 10ms to a year, such as 500ms or 5s");
    return 0;
}

#define TIME_SETTER(name, member)                                                       \
    static int name(struct options *options, const char *value, struct error *error)    \
    {                                                                                   \
        if (!values_duration(value, &options->member) || options->member > TIME_MAX_NS) \
            return expected(error, "a time of up to a year, such as 500ms, 10s or 2m"); \
        return 0;                                                                       \
    }

TIME_SETTER(set_duration, duration_ns)
TIME_SETTER(set_min_duration, min_duration_ns)
TIME_SETTER(set_sample_after, sample_after_ns)
TIME_SETTER(set_sample_for, sample_for_ns)

#define TEXT_SETTER(name, member, what)                                              \
    static int name(struct options *options, const char *value, struct error *error) \
    {                                                                                \
        options->member = value;                                                     \
        return *value ? 0 : expected(error, what);                                   \
    }

TEXT_SETTER(set_library, runtime.library, "a part of a file's path")
TEXT_SETTER(set_group, group, "a group's name or a shell pattern")
TEXT_SETTER(set_token_file, serve.token_file, "a file's name")

static int set_sections(struct options *options, const char *value, struct error *error)
{
    static const char *const words[] = {"sched", "os", "gc", "alloc", "cpu"};
    static const enum trace_section sections[] = {SECTION_SCHED, SECTION_OS, SECTION_GC,
                                                  SECTION_ALLOC, SECTION_CPU};
    AUTO_FREE char *list = xstrdup(value);
    unsigned index;

    options->sections = 0;
    for (char *rest = list; rest; options->sections |= sections[index]) {
        if (choose(strsep(&rest, ","), words, ARRAY_SIZE(words), ALL_WORDS, &index, error) < 0)
            return -1;
    }
    return 0;
}

static int set_format(struct options *options, const char *value, struct error *error)
{
    return choose(value, format_words, ARRAY_SIZE(format_words),
                  grammar_command(options->command)->formats, &options->format, error);
}

static int set_output(struct options *options, const char *value, struct error *error)
{
    if (!*value)
        return expected(error, "a file's name");
    options->output = strcmp(value, "-") == 0 ? NULL : value;
    return 0;
}

static int set_by(struct options *options, const char *value, struct error *error)
{
    static const char *const words[] = {
        [BY_GROUP] = "group",
        [BY_FIBER] = "fiber",
        [BY_WORKER] = "worker",
    };

    return choose(value, words, ARRAY_SIZE(words), ALL_WORDS, &options->by, error);
}

static int set_stats_by(struct options *options, const char *value, struct error *error)
{
    static const char *const words[] = {[STATS_BY_FIBER] = "fiber", [STATS_BY_THREAD] = "thread"};

    return choose(value, words, ARRAY_SIZE(words), ~BIT(STATS_BY_NOTHING), &options->stats_by,
                  error);
}

static int set_group_by(struct options *options, const char *value, struct error *error)
{
    size_t prefix = strlen("label:");

    if (strcmp(value, "name") == 0)
        options->runtime.label_key = NULL;
    else if (strncmp(value, "label:", prefix) == 0 && value[prefix])
        options->runtime.label_key = value + prefix;
    else
        return expected(error, "name or label:KEY");
    return 0;
}

static int set_sort(struct options *options, const char *value, struct error *error)
{
    struct suggestion suggestion = {.typed = value};
    AUTO_FREE char *in_ns = xasprintf("%s_ns", value);

    if (metric_named(value, &options->ranking.key) || metric_named(in_ns, &options->ranking.key))
        return 0;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        values_suggest(&suggestion, metric_table[metric].name);
    if (suggestion.best)
        return expected(error, "a metric; did you mean %s?", suggestion.best);
    return expected(error, "a metric, such as run, blocked, queued or steals; --help lists all");
}

static int set_top(struct options *options, const char *value, struct error *error)
{
    uint64_t top;

    if (!values_integer(value, 0, INT_MAX, &top))
        return expected(error, "a number of rows, or 0 for all");
    options->ranking.top = top;
    return 0;
}

static int set_mode(struct options *options, const char *value, struct error *error)
{

    return choose(value, mode_words, ARRAY_SIZE(mode_words), ALL_WORDS, &options->mode, error);
}

static int set_budget(struct options *options, const char *value, struct error *error)
{
    double *percent = &options->budget_pct;

    if (!values_percent(value, percent) || *percent < 0.01 || *percent > 100)
        return expected(error, "a percentage from 0.01 to 100");
    return 0;
}

static int set_frequency(struct options *options, const char *value, struct error *error)
{
    uint64_t hz;

    if (!values_integer(value, 1, SCOPE_RATE_MAX_HZ, &hz))
        return expected(error, "1 to %d samples a second, or to %d with profile --scopes",
                        FREQUENCY_MAX_HZ, SCOPE_RATE_MAX_HZ);
    options->frequency_hz = (int)hz;
    options->frequency_given = true;
    return 0;
}

static int set_runtime(struct options *options, const char *value, struct error *error)
{
    AUTO_FREE char *list = grammar_list_runtimes();

    options->runtime.name = value;
    if (adapter_named(value))
        return 0;
    return fail(error, STATUS_USAGE, "this version does not support that runtime; expected %s",
                list);
}

static int set_fiber(struct options *options, const char *value, struct error *error)
{
    if (!values_id(value, &options->fiber) || options->fiber == 0)
        return expected(error, "a fiber's id, as `fiberprof --by fiber` shows it");
    return 0;
}

#define REPORT BIT(COMMAND_REPORT)
#define PROFILE BIT(COMMAND_PROFILE)
#define DUMP BIT(COMMAND_DUMP)
#define TRACE BIT(COMMAND_TRACE)
#define CPU BIT(COMMAND_CPU)
#define STATS BIT(COMMAND_STATS)
#define CONVERT BIT(COMMAND_CONVERT)
#define TOP BIT(COMMAND_TOP)
#define SERVE BIT(COMMAND_SERVE)
#define LIST BIT(COMMAND_LIST)
#define CHECK BIT(COMMAND_CHECK)

const struct command_spec grammar_commands[] = {
    {NULL, COMMAND_REPORT, true, BIT(FORMAT_TEXT) | BIT(FORMAT_JSON) | BIT(FORMAT_CSV),
     "Show where the fibers of a process run, queue and lose the CPU"},
    {"top", COMMAND_TOP, true, 0, "Watch workers, groups and fibers live, on the whole screen"},
    {"profile", COMMAND_PROFILE, true,
     BIT(FORMAT_TEXT) | BIT(FORMAT_PPROF) | BIT(FORMAT_FOLDED) | BIT(FORMAT_HTML),
     "Sample stacks, each tagged with its fiber, group and worker"},
    {"dump", COMMAND_DUMP, false, BIT(FORMAT_TEXT) | BIT(FORMAT_JSON),
     "List every worker and fiber, with its stack, without stopping the process"},
    {"trace", COMMAND_TRACE, true, 0,
     "Write a line for each event, in the order in which they happen"},
    {"cpu", COMMAND_CPU, true, BIT(FORMAT_TEXT) | BIT(FORMAT_JSON),
     "Explain why perf and /proc disagree about any process's CPU time"},
    {"stats", COMMAND_STATS, false, BIT(FORMAT_TEXT) | BIT(FORMAT_JSON),
     "Count the events of a trace, and sum their durations and sizes"},
    {"convert", COMMAND_CONVERT, false,
     BIT(FORMAT_PPROF) | BIT(FORMAT_FOLDED) | BIT(FORMAT_HTML) | BIT(FORMAT_TIMELINE),
     "Make a timeline, a flame graph or a pprof file from a trace"},
    {"serve", COMMAND_SERVE, false, 0,
     "Keep measuring many processes, and serve metrics, reports and a web page"},
    {"list", COMMAND_LIST, false, BIT(FORMAT_TEXT) | BIT(FORMAT_JSON),
     "List the processes that have a supported runtime, without attaching"},
    {"check", COMMAND_CHECK, false, 0,
     "Say what this kernel and a target allow, and how to fix what they don't"},
    {0},
};

#define VALUE(letter, name, value, commands, set, help) \
    {                                                   \
        name, letter, commands, value, set, 0, help     \
    }
#define FLAG(name, commands, member, help)                                    \
    {                                                                         \
        name, 0, commands, NULL, NULL, offsetof(struct options, member), help \
    }

const struct option_spec grammar_options[] = {
    VALUE('p', "pid", "PID", REPORT | TOP | PROFILE | CPU | CHECK | DUMP | TRACE, set_pid,
          "the process to look at"),
    VALUE('p', "pid", "PID", SERVE, serve_options_add_pid, "a process to measure; may be repeated"),
    VALUE(0, "name", "PATTERN", SERVE, serve_options_add_name,
          "each process whose name or command line fits this glob; may be repeated"),
    VALUE(0, "cgroup", "PATH", SERVE, serve_options_add_cgroup,
          "each process in this cgroup or below it; may be repeated"),
    VALUE(0, "listen", "ADDR:PORT", SERVE, serve_options_set_listen,
          "where to serve (default 127.0.0.1:9747)"),
    VALUE(0, "token-file", "FILE", SERVE, set_token_file,
          "ask clients for this bearer token; needed on any address but loopback"),
    VALUE(0, "allow-host", "NAME", SERVE, serve_options_add_host,
          "a further name by which clients may call us; may be repeated"),
    VALUE(0, "max-groups", "N", SERVE, serve_options_set_max_groups,
          "the most groups of one process in /metrics (default 50)"),
    VALUE('i', "interval", "T", SERVE, set_refresh, "time between reports (default 1s)"),
    VALUE('i', "interval", "T", REPORT, set_interval,
          "time between reports; 0 for the summary alone (default 1s)"),
    VALUE('i', "interval", "T", TOP, set_refresh, "time between screens (default 1s)"),
    VALUE('d', "duration", "T", REPORT | TOP | PROFILE | CPU, set_duration,
          "stop after 500ms, 10s, 2m, ... (default: at Ctrl-C or the target's exit)"),
    VALUE('d', "duration", "T", TRACE, set_duration,
          "stop after this long; 0 for never (default: 10s with -p)"),
    VALUE('d', "duration", "T", DUMP, set_duration,
          "how long to watch a runtime that cannot be listed (default 1s)"),
    VALUE(0, "format", "F", REPORT | PROFILE | CPU | STATS | DUMP | LIST, set_format,
          " (default text)"),
    VALUE(0, "format", "F", CONVERT, set_format, " (default: by the ending of -o)"),
    VALUE('o', "output", "FILE", REPORT | PROFILE | CPU | STATS | CONVERT | DUMP | TRACE | LIST,
          set_output, "write here, not to standard output"),
    VALUE(0, "by", "WHAT", REPORT, set_by,
          "rows of text and CSV: group (default), fiber or worker"),
    VALUE(0, "by", "WHAT", STATS, set_stats_by, "also give the figures of each fiber or thread"),
    VALUE(0, "group-by", "WHAT", REPORT | SERVE | TOP | PROFILE | TRACE, set_group_by,
          "what makes a group: name (default), or label:KEY for a profiler label"),
    VALUE(0, "sort", "KEY", REPORT | SERVE | TOP, set_sort,
          "order rows by this metric (default run)"),
    VALUE(0, "top", "N", REPORT | SERVE | PROFILE | CPU | STATS, set_top,
          "how many rows; 0 for all (default 20)"),
    VALUE(0, "top", "N", DUMP, set_top,
          "how many stacks in text, or fibers in JSON (default: all)"),
    VALUE(0, "mode", "M", REPORT | SERVE | TOP | DUMP, set_mode,
          "auto (default), exact or sample; see Overhead"),
    VALUE(0, "budget", "PCT", REPORT | SERVE | TOP | PROFILE, set_budget,
          "the most that auto may cost, as a share of the target's CPU (default 1)"),
    VALUE(0, "threshold", "K=V", REPORT | SERVE | TOP, finding_options_set_threshold,
          "when a finding is raised, such as long_slice=5ms; may be repeated"),
    VALUE(0, "fail-on", "KINDS", REPORT, finding_options_set_fail_on,
          "exit 6 if the summary has such a finding: KIND[,KIND] or any"),
    VALUE('F', "frequency", "HZ", REPORT | SERVE | TOP | PROFILE | TRACE, set_frequency,
          "samples a second per running worker (default 499)"),
    FLAG("off-cpu", PROFILE, off_cpu, "stacks at which gaps began, weighted by their length"),
    FLAG("parked", PROFILE, parked, "stacks at which fibers wait, weighted by the wait"),
    FLAG("scopes", PROFILE, scopes, "the program's own named scopes, at a -F of up to 1000000"),
    FLAG("kernel", PROFILE, kernel, "include kernel frames"),
    VALUE('e', "events", "LIST", TRACE, set_sections,
          "any of sched, os, gc, alloc and cpu, with commas (default sched,os,gc)"),
    VALUE(0, "min-duration", "T", TRACE, set_min_duration,
          "only slices, gaps and GC phases of at least this length, and samples"),
    VALUE(0, "sample-after", "T", TRACE, set_sample_after,
          "begin the cpu section this long into the trace"),
    VALUE(0, "sample-for", "T", TRACE, set_sample_for, "and end it after this long"),
    VALUE(0, "fiber", "ID", PROFILE | TRACE | DUMP, set_fiber, "only this fiber"),
    VALUE(0, "group", "PATTERN", PROFILE | TRACE | DUMP, set_group,
          "only the group of this name, or else those that match this shell pattern"),
    VALUE(0, "runtime", "NAME", REPORT | TOP | PROFILE | TRACE | DUMP | CHECK, set_runtime,
          " (default: detected)"),
    VALUE(0, "library", "FILE", REPORT | TOP | PROFILE | TRACE | DUMP | CHECK, set_library,
          "of several runtimes, the one in a file whose path has this text"),
    FLAG("children", REPORT, wants_children,
         "also measure each descendant that has a runtime (default with -- CMD)"),
    FLAG("no-children", REPORT, wants_no_children,
         "measure only the first process (default with -p)"),
    FLAG("agent", REPORT | SERVE | TOP | PROFILE | TRACE | DUMP, runtime.wants_agent,
         "allow loading an agent into a JVM, where it stays; see Agent"),
    VALUE(0, "runtime", "NAME", LIST | SERVE, set_runtime, " (default: all)"),
    {"verbose", 'v', REPORT | SERVE | TOP | PROFILE | TRACE | CHECK, NULL, NULL,
     offsetof(struct options, is_verbose),
     "say what was found, loaded and attached, with times, on standard error"},
    {0},
};

const struct command_spec *grammar_command(enum command command)
{
    for (const struct command_spec *spec = grammar_commands; spec->summary; spec++) {
        if (spec->command == command)
            return spec;
    }
    return &grammar_commands[0];
}
