#include <stdio.h>

#include "base/descriptors.h"
#include "base/verbose.h"
#include "cli/commands.h"
#include "cli/dump_request.h"
#include "cli/help.h"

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
    switch (options.command) {
    case COMMAND_REPORT:
        return report_command(&options);
    case COMMAND_DUMP:
        return dump_command(&options);
    case COMMAND_TRACE:
        return trace_command(&options);
    case COMMAND_CPU:
        return cpu_command(&options);
    case COMMAND_STATS:
        return stats_command(&options);
    case COMMAND_CONVERT:
        return convert_command(&options);
    case COMMAND_PROFILE:
        return profile_command(&options);
    case COMMAND_TOP:
        return top_command(&options);
    case COMMAND_SERVE:
        return serve_command(&options);
    case COMMAND_LIST:
        return list_command(&options);
    case COMMAND_CHECK:
        return check_command(&options);
    default:
        help_print(stdout, &options);
        return STATUS_OK;
    }
}
