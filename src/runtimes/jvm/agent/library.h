/* The agent's shared library, which is embedded in fiberprof. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct agent_library {
    const char *bytes;
    size_t size; /* 0 in a build that had no JDK */
};

/* The build without static TLS loads anywhere, but shows the current fiber only through probes. */
struct agent_library agent_library(bool has_tls);
