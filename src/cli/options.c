#include "cli/options.h"

#include <string.h>

#include "base/clock.h"
#include "bpf/abi/trace.h"
#include "cli/grammar.h"
#include "cli/values.h"

#define CPU_DURATION_NS (5 * NS_PER_S)
#define DUMP_DURATION_NS NS_PER_S
#define TRACE_DURATION_NS (10 * NS_PER_S)

#define usage(error, ...) fail(error, STATUS_USAGE, __VA_ARGS__)
/* An argument in a message: short enough to leave room for the fix. */
#define QUOTED "'%.80s'"

static const struct options defaults = {
    .command = COMMAND_REPORT,
    .interval_ns = NS_PER_S,
    .mode = MODE_AUTO,
    .budget_pct = 1,
    .frequency_hz = 499,
    .format = FORMAT_TEXT,
    .sections = SECTION_SCHED | SECTION_OS | SECTION_GC,
    .by = BY_GROUP,
    .ranking = {.key = METRIC_RUN, .top = 20},
};

struct parser {
    char **next;
    const struct command_spec *command;
    char title[32]; /* "fiberprof" and the command's name */
    bool format_given, duration_given;
    struct options *options;
    struct error *error;
};

static const struct command_spec *command_named(const char *name)
{
    for (const struct command_spec *spec = grammar_commands; name && spec->summary; spec++) {
        if (spec->name && strcmp(spec->name, name) == 0)
            return spec;
    }
    return NULL;
}

static int reject_word(const struct parser *parser, const char *word)
{
    struct suggestion suggestion = {.typed = word};
    uint64_t pid;

    if (values_integer(word, 1, INT32_MAX, &pid) && !parser->options->pid)
        return usage(parser->error, "unexpected " QUOTED "; for a process, write -p %s", word,
                     word);
    if (parser->command->name)
        return usage(parser->error, "unexpected " QUOTED "; see %s --help", word, parser->title);
    if (command_named(word))
        return usage(parser->error, "the command comes first: fiberprof %s [options]", word);
    for (const struct command_spec *spec = grammar_commands; spec->summary; spec++) {
        if (spec->name)
            values_suggest(&suggestion, spec->name);
    }
    if (suggestion.best)
        return usage(parser->error, "unknown command " QUOTED "; did you mean %s?", word,
                     suggestion.best);
    return usage(parser->error,
                 "unknown command " QUOTED "; to run a program, put -- before it, or see --help",
                 word);
}

static int reject_option(const struct parser *parser, const char *argument)
{
    char name[48];
    const char *bare = argument + strspn(argument, "-");
    struct suggestion suggestion = {.typed = name};

    snprintf(name, sizeof name, "%.*s", (int)strcspn(bare, "="), bare);
    values_suggest(&suggestion, "help");
    values_suggest(&suggestion, "version");
    for (const struct option_spec *spec = grammar_options; spec->name; spec++) {
        if (spec->commands & BIT(parser->command->command))
            values_suggest(&suggestion, spec->name);
    }
    if (suggestion.best && strlen(name) > 1)
        return usage(parser->error, "unknown option " QUOTED "; did you mean --%s?", argument,
                     suggestion.best);
    return usage(parser->error, "unknown option " QUOTED "; see %s --help", argument,
                 parser->title);
}

/* Takes "--name", "--name=value", "-n" and "-nvalue". */
static const struct option_spec *find_option(const char *argument, const char **value)
{
    const struct option_spec *by_letter = NULL;

    for (const struct option_spec *spec = grammar_options; spec->name; spec++) {
        size_t length = strlen(spec->name);

        /* "-output" is a long option that lacks a dash, not a file called "utput". */
        if (strcmp(argument + 1, spec->name) == 0)
            return NULL;
        if (argument[1] == spec->letter)
            by_letter = spec;
        if (argument[1] == '-' && strcspn(argument + 2, "=") == length &&
            strncmp(argument + 2, spec->name, length) == 0) {
            *value = argument[2 + length] ? argument + 3 + length : NULL;
            return spec;
        }
    }
    *value = argument[2] ? argument + 2 : NULL;
    return by_letter;
}

/* Commands may each have their own entry for an option's name. */
static const struct option_spec *for_command(const struct option_spec *found, enum command command)
{
    for (const struct option_spec *spec = grammar_options; found && spec->name; spec++) {
        if ((spec->commands & BIT(command)) && strcmp(spec->name, found->name) == 0)
            return spec;
    }
    return found;
}

static int parse_option(struct parser *parser, const char *argument)
{
    const char *value = NULL;
    const struct option_spec *spec =
        for_command(find_option(argument, &value), parser->command->command);
    struct error *error = parser->error;
    struct error cause;
    char name[32];

    if (!spec)
        return reject_option(parser, argument);
    if (argument[1] == '-')
        snprintf(name, sizeof name, "--%s", spec->name);
    else
        snprintf(name, sizeof name, "-%c", spec->letter);
    if (!(spec->commands & BIT(parser->command->command)))
        return usage(error, "%s does not apply to %s; see %s --help", name,
                     parser->command->name ?: "the report", parser->title);

    if (!spec->value) {
        if (value)
            return usage(error, "%s takes no value; write it alone", name);
        *(bool *)((char *)parser->options + spec->flag_offset) = true;
        return 0;
    }
    if (!value && *parser->next && strncmp(*parser->next, "--", 2) != 0)
        value = *parser->next++;
    if (!value)
        return usage(error, "%s needs a value: %s %s", name, name, spec->value);
    if (spec->letter == 'p' && parser->options->pid)
        return usage(error,
                     "%s is given twice; run one fiberprof for each process, or fiberprof serve",
                     name);
    if (spec->set(parser->options, value, &cause) < 0)
        return usage(error, "bad %s " QUOTED ": %s", name, value, cause.message);
    parser->duration_given |= spec->letter == 'd';
    parser->format_given |= strcmp(spec->name, "format") == 0;
    return 0;
}

static enum format format_for_file(const char *path, unsigned allowed)
{
    static const struct {
        const char *ending;
        enum format format;
    } endings[] = {
        {".pprof", FORMAT_PPROF},   {".prof", FORMAT_PPROF},       {".pb.gz", FORMAT_PPROF},
        {".folded", FORMAT_FOLDED}, {".collapsed", FORMAT_FOLDED}, {".html", FORMAT_HTML},
        {".json", FORMAT_TIMELINE},
    };
    size_t length = strlen(path);

    for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
        size_t ending = strlen(endings[i].ending);

        if ((allowed & BIT(endings[i].format)) && length >= ending &&
            strcmp(path + length - ending, endings[i].ending) == 0)
            return endings[i].format;
    }
    return FORMAT_TEXT;
}

static int take_input(struct parser *parser, const char *path)
{
    if (parser->options->input)
        return usage(parser->error, "unexpected " QUOTED "; %s reads one file, or - for a pipe",
                     path, parser->title);
    parser->options->input = path;
    return 0;
}

static int check_combination(const struct parser *parser)
{
    const struct options *options = parser->options;
    const struct selection *selection = &options->serve.selection;
    const struct metric_info *key = &metric_table[options->ranking.key];
    struct error *error = parser->error;

    if (grammar_reads_file(options->command) && !options->input)
        return usage(error, "no trace; write %s FILE, or - for standard input", parser->title);
    if (options->command == COMMAND_CONVERT && options->format == FORMAT_TEXT)
        return usage(error, "no format; give --format timeline, html, pprof or folded");
    if (options->command == COMMAND_SERVE && !options->argv && !selection->pid_count &&
        !selection->names.count && !selection->cgroups.count)
        return usage(error, "no target; give -p PID, --name PATTERN or --cgroup PATH");
    if (options->argv && !parser->command->needs_target)
        return usage(error, "%s runs no program; start it, then give -p PID", parser->title);
    if (options->argv && !options->argv[0])
        return usage(error, "nothing follows --; name the program to run");
    if (options->argv && options->pid)
        return usage(error, "both -p and a program to run are given; choose one");
    if (parser->command->needs_target && !options->argv && !options->pid)
        return usage(error, "no target; give -p PID or -- CMD ARGS, or see %s --help",
                     parser->title);
    if (options->command == COMMAND_DUMP && !options->pid)
        return usage(error, "no target; give -p PID, or see %s --help", parser->title);
    if (options->command == COMMAND_TRACE && !(options->sections & SECTION_CPU) &&
        (options->frequency_given || options->sample_after_ns || options->sample_for_ns))
        return usage(error, "this trace takes no samples; add cpu to -e, as in -e sched,os,gc,cpu");
    if (options->frequency_hz > FREQUENCY_MAX_HZ && !options->scopes)
        return usage(
            error,
            "bad -F '%d': expected 1 to %d samples a second; only profile --scopes goes higher",
            options->frequency_hz, FREQUENCY_MAX_HZ);
    if (options->scopes && (options->off_cpu || options->parked || options->kernel ||
                            options->fiber || options->runtime.label_key))
        return usage(error, "--scopes samples no fiber's stack, so --off-cpu, --parked, --kernel, "
                            "--fiber and --group-by do not apply");
    if (options->wants_children && options->wants_no_children)
        return usage(error, "both --children and --no-children are given; choose one");
    if (options->off_cpu && options->parked)
        return usage(error, "--off-cpu and --parked make different profiles; choose one");
    /* top and serve show rows of every kind. */
    if (options->command == COMMAND_REPORT && !(key->scope & snapshot_scope(options->by)))
        return usage(error, "these rows have no %s to sort by; use --by %s", key->name,
                     key->scope & IN_GROUP ? "group" : "worker");
    return 0;
}

/* Asking for help works whatever else is wrong with the line. */
static bool has_option(char **arguments, const char *letter, const char *name)
{
    for (; *arguments && strcmp(*arguments, "--") != 0; arguments++) {
        if (strcmp(*arguments, letter) == 0 || strcmp(*arguments, name) == 0)
            return true;
    }
    return false;
}

int options_parse(int argc, char **argv, struct options *options, struct error *error)
{
    struct parser parser = {.next = argc > 0 ? argv + 1 : argv, .options = options, .error = error};
    bool wants_help = *parser.next && strcmp(*parser.next, "help") == 0;

    *options = defaults;
    parser.next += wants_help;
    parser.command = command_named(*parser.next);
    if (parser.command)
        parser.next++;
    else
        parser.command = grammar_command(COMMAND_REPORT);
    snprintf(parser.title, sizeof parser.title, "fiberprof%s%s", parser.command->name ? " " : "",
             parser.command->name ?: "");
    options->command = options->help_topic = parser.command->command;
    if (options->command == COMMAND_DUMP) {
        options->ranking.top = 0;
        options->duration_ns = DUMP_DURATION_NS;
    }

    if (wants_help || has_option(parser.next, "-h", "--help")) {
        options->command = COMMAND_HELP;
        return 0;
    }
    if (has_option(parser.next, "-V", "--version")) {
        options->command = COMMAND_VERSION;
        return 0;
    }

    while (*parser.next && !options->argv) {
        const char *argument = *parser.next++;
        bool is_word = argument[0] != '-' || !argument[1];
        bool is_divider = strcmp(argument, "--") == 0;

        if (grammar_reads_file(options->command) && (is_word || (is_divider && *parser.next))) {
            if (take_input(&parser, is_word ? argument : *parser.next++) < 0)
                return -1;
        } else if (is_divider) {
            options->argv = parser.next;
            options->runtime.is_command = true;
        } else if (is_word) {
            return reject_word(&parser, argument);
        } else if (parse_option(&parser, argument) < 0) {
            return -1;
        }
    }
    if (options->output && !parser.format_given)
        options->format = format_for_file(options->output, parser.command->formats);
    if (options->command == COMMAND_CPU && options->pid && !parser.duration_given)
        options->duration_ns = CPU_DURATION_NS;
    if (options->command == COMMAND_TRACE && options->pid && !parser.duration_given)
        options->duration_ns = TRACE_DURATION_NS;
    options->follows_children =
        options->wants_children ||
        (options->command == COMMAND_REPORT && options->argv && !options->wants_no_children);
    return check_combination(&parser);
}
