/* What fiberprof knows of the agent's library. Client.java handles the requests. */
#pragma once

#include <stdint.h>

/* Raise it with any change to this file, or to the messages, that an older side would misread. */
#define AGENT_PROTOCOL 1

/* The section that holds an agent_endpoint, and marks the library as the agent. */
#define AGENT_SECTION ".fiberprof.agent"

struct agent_endpoint {
    uint32_t protocol;
    /* A socket of the JVM's, or -1. A client copies it with pidfd_getfd, and sends it a socket. */
    int32_t fd;
};

/* What Agent_OnAttach returns. */
enum agent_result {
    AGENT_LOADED,
    AGENT_TOO_EARLY,
    AGENT_LACKS_JVMTI,
    AGENT_CLASSES_REFUSED,
    AGENT_NOT_STARTED,
};

/* A cats-effect fiber's name is followed, this far from its start, by its "file:line". */
#define AGENT_NAME_BYTES 256
#define AGENT_LOCATION_BYTES 96
