/* fiberprof-demo: a small fiber runtime with a load to profile. scheduler.c has the probes. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "counts.h"
#include "load.h"
#include "scheduler.h"
#include "support.h"

#define GROUPS_MAX 64
#define EXIT_USAGE 2

static const char usage[] =
    "usage: fiberprof-demo [options]\n"
    "\n"
    "Runs fibers on a work-stealing scheduler: by default a hog, one that blocks its worker,\n"
    "and many polite ones.\n"
    "\n"
    "  --workers N      threads that run fibers (2)\n"
    "  --pin            keep each worker on one CPU\n"
    "  --duration S     seconds to run (5, or no limit with --rounds). With 0, print \"running\"\n"
    "                   and obey standard input: count, pause, resume; anything else ends the "
    "load\n"
    "  --rounds N       each fiber exits after N rounds\n"
    "  --wait           print \"ready\" and wait for a line before starting\n"
    "  --hold           wait for a line before exiting\n"
    "  --json           at the end, print the counts of every worker and fiber\n"
    "  --group NAME:FIBERS:MICROSECONDS:ACTION\n"
    "                   fibers that each round compute that long and then act; may be repeated\n"
    "\n"
    "actions:\n"
    "  yield            go to the back of the queue\n"
    "  sleep=US         wait on a timer\n"
    "  block=US         sleep in the kernel, which holds up the worker, and then yield\n"
    "  channel          wait for a token and pass it on; idle workers steal whoever it wakes\n"
    "  respawn          spawn a successor and exit\n"
    "  exit             exit\n"
    "  never            go on computing\n";

static const char *const default_groups[] = {
    "hog:1:40000:sleep=60000",
    "blocker:1:200:block=20000",
    "polite:40:100:sleep=10000",
};

struct options {
    struct scheduler_options scheduler;
    double duration_s; /* negative if not given */
    long rounds;
    bool waits, holds;
    struct group groups[GROUPS_MAX];
    int group_count;
};

static double number_between(const char *option, double least, double most)
{
    char *end;
    double number = strtod(optarg, &end);

    if (end == optarg || *end || !(number >= least && number <= most))
        errx(EXIT_USAGE, "%s takes a number from %.0f to %.0f", option, least, most);
    return number;
}

static void add_group(struct options *options, const char *text)
{
    if (options->group_count == GROUPS_MAX)
        errx(EXIT_USAGE, "there can be at most %d groups", GROUPS_MAX);
    if (!load_parse_group(text, &options->groups[options->group_count++]))
        errx(EXIT_USAGE, "--group takes NAME:FIBERS:MICROSECONDS:ACTION; see --help");
}

static void take_option(struct options *options, int letter)
{
    switch (letter) {
    case 'w':
        options->scheduler.workers = (int)number_between("--workers", 1, 1024);
        break;
    case 'p':
        options->scheduler.pins_workers = true;
        break;
    case 'd':
        options->duration_s = number_between("--duration", 0, 1e8);
        break;
    case 'r':
        options->rounds = (long)number_between("--rounds", 1, 1e15);
        break;
    case 'W':
        options->waits = true;
        break;
    case 'H':
        options->holds = true;
        break;
    case 'j':
        options->scheduler.keeps_finished = true;
        break;
    case 'g':
        add_group(options, optarg);
        break;
    case 'h':
        fputs(usage, stdout);
        exit(EXIT_SUCCESS);
    default:
        exit(EXIT_USAGE);
    }
}

static void parse_options(int argc, char **argv, struct options *options)
{
    static const struct option known[] = {
        {"workers", required_argument, NULL, 'w'},  {"pin", no_argument, NULL, 'p'},
        {"duration", required_argument, NULL, 'd'}, {"rounds", required_argument, NULL, 'r'},
        {"wait", no_argument, NULL, 'W'},           {"hold", no_argument, NULL, 'H'},
        {"json", no_argument, NULL, 'j'},           {"group", required_argument, NULL, 'g'},
        {"help", no_argument, NULL, 'h'},           {0},
    };

    for (int letter; (letter = getopt_long(argc, argv, "h", known, NULL)) != -1;)
        take_option(options, letter);
    if (optind < argc)
        errx(EXIT_USAGE, "unexpected argument %s; see --help", argv[optind]);
    if (options->duration_s < 0 && options->rounds == 0)
        options->duration_s = 5;
    if (options->group_count == 0)
        for (size_t i = 0; i < sizeof default_groups / sizeof *default_groups; i++)
            add_group(options, default_groups[i]);
}

/* "" at the end of the input. */
static const char *read_line(void)
{
    static char line[64];

    return fgets(line, sizeof line, stdin) ? line : "";
}

static void obey_input(const struct options *options, const struct worker *workers)
{
    puts("running");
    for (;;) {
        const char *line = read_line();

        if (strcmp(line, "count\n") == 0)
            counts_print_progress(workers, options->scheduler.workers, options->groups,
                                  options->group_count);
        else if (strcmp(line, "pause\n") == 0)
            load_pause(true);
        else if (strcmp(line, "resume\n") == 0)
            load_pause(false);
        else
            return;
    }
}

int main(int argc, char **argv)
{
    static struct options options = {.scheduler.workers = 2, .duration_s = -1};

    setvbuf(stdout, NULL, _IOLBF, 0);
    parse_options(argc, argv, &options);
    if (options.waits) {
        puts("ready");
        read_line();
    }

    const struct worker *workers = scheduler_start(&options.scheduler);
    for (int i = 0; i < options.group_count; i++) {
        options.groups[i].rounds = options.rounds;
        load_start(&options.groups[i]);
    }
    if (options.duration_s == 0)
        obey_input(&options, workers);
    else if (options.duration_s > 0)
        scheduler_wait(now_ns() + (int64_t)(options.duration_s * NS_PER_S));
    else
        scheduler_wait(NEVER);
    load_end();
    scheduler_stop();

    if (options.scheduler.keeps_finished)
        counts_print_final(workers, options.scheduler.workers);
    if (options.holds)
        read_line();
    return EXIT_SUCCESS;
}
