/* The command line. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "model/report/snapshot.h"
#include "model/trace/stats.h"
#include "output/format.h"
#include "output/report/report.h"
#include "runtimes/runtime.h"
#include "serve/settings.h"

#define FREQUENCY_MAX_HZ 10000 /* except for scopes */

enum command {
    COMMAND_REPORT,
    COMMAND_PROFILE,
    COMMAND_DUMP,
    COMMAND_TRACE,
    COMMAND_CPU,
    COMMAND_STATS,
    COMMAND_CONVERT,
    COMMAND_TOP,
    COMMAND_SERVE,
    COMMAND_LIST,
    COMMAND_CHECK,
    COMMAND_HELP,
    COMMAND_VERSION,
};

/* Its strings point into the arguments. */
struct options {
    enum command command;
    enum command help_topic; /* the command that COMMAND_HELP is about */

    pid_t pid;   /* 0 if none was given */
    char **argv; /* what follows "--", ended by NULL; NULL if none was given */
    struct runtime_options runtime;
    bool wants_children, wants_no_children; /* as given */
    bool follows_children;
    bool is_verbose;

    int64_t interval_ns; /* 0: the summary alone */
    int64_t duration_ns; /* 0: no limit */
    enum mode mode;
    double budget_pct;
    int frequency_hz;
    bool frequency_given;

    enum format format;
    const char *output; /* NULL: standard output */
    enum report_by by;
    struct ranking ranking;
    struct thresholds thresholds;
    unsigned fail_on;    /* bits by enum finding_kind */
    unsigned must_judge; /* those that were given by name, and not by `any` */

    /* For stats and convert. */
    const char *input; /* "-": standard input */
    enum stats_by stats_by;

    /* For trace. */
    unsigned sections; /* of enum trace_section */
    int64_t min_duration_ns;
    int64_t sample_after_ns, sample_for_ns;

    /* For profile, and the last two for trace. */
    bool off_cpu;
    bool parked;
    bool kernel;
    bool scopes;
    uint64_t fiber;    /* 0: all */
    const char *group; /* NULL: all */

    struct serve_settings serve;
};

/* argv[argc] is NULL. Fails with STATUS_USAGE. */
int options_parse(int argc, char **argv, struct options *options, struct error *error);
