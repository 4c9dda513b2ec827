#include <inttypes.h>

#include "cli/commands.h"
#include "cli/file_command.h"
#include "output/stats/stats_write.h"
#include "trace/count.h"

int stats_command(const struct options *options)
{
    struct error error = {0};
    struct trace_health health;
    struct stats stats;

    if (file_command_check(options, &error) < 0 ||
        trace_count(options->input, options->stats_by, &stats, &health, &error) < 0)
        return invocation_end(NULL, NULL, &error);
    trace_health_notify(&health);
    if (stats.overflowed_lines)
        notice("%" PRIu64 " lines count under (other), because the table is full; grep can "
               "narrow the trace first",
               stats.overflowed_lines);

    struct output output;
    FILE *out = file_command_open(options, &output, &error);
    if (out && options->format == FORMAT_JSON)
        stats_write_json(out, &stats, options->ranking.top);
    else if (out)
        stats_write_text(out, &stats, options->ranking.top);
    stats_release(&stats);
    return invocation_end(&output, NULL, &error);
}
