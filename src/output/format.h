/* The values of --format. Each command takes some of them. */
#pragma once

enum format {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_CSV,
    FORMAT_PPROF,
    FORMAT_FOLDED,
    FORMAT_HTML,
    FORMAT_TIMELINE,
    FORMAT_TRACE, /* the only one of its command, so it has no word */
};
