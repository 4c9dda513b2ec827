#include <stdio.h>

#include "base/descriptors.h"
#include "base/verbose.h"
#include "cli/commands.h"
#include "cli/dump_request.h"
#include "cli/help.h"

static int (*const commands[COMMAND_VERSION + 1])(const struct options *options) = {
    [COMMAND_REPORT] = report_command,   [COMMAND_PROFILE] = profile_command,
    [COMMAND_DUMP] = dump_command,       [COMMAND_TRACE] = trace_command,
    [COMMAND_CPU] = cpu_command,         [COMMAND_STATS] = stats_command,
    [COMMAND_CONVERT] = convert_command, [COMMAND_TOP] = top_command,
    [COMMAND_SERVE] = serve_command,     [COMMAND_LIST] = list_command,
    [COMMAND_CHECK] = check_command,
};

int main(int argc, char **argv)
{
    struct options options;
    struct error error;

    dump_request_hold();
    descriptors_raise_limit();
    if (options_parse(argc, argv, &options, &error) < 0) {
        notice("%s", error.message);
        return error.status;
    }
    if (options.is_verbose)
        verbose_begin();
    if (commands[options.command])
        return commands[options.command](&options);
    help_print(stdout, &options);
    return STATUS_OK;
}
