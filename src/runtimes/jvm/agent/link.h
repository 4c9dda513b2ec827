/* A connection to the agent in a JVM. Once it is closed, the agent undoes what it asked for. */
#pragma once

#include "target/proc/process.h"

#include "runtimes/jvm/hotspot/vm.h"
#include "sdk/jvm/native/abi.h"

#define AGENT_LINE_BYTES 16384

/* Before it is opened, it is zeroed but for an `fd` of -1. */
struct agent_link {
    const struct module *module; /* the agent's library */
    struct agent_endpoint endpoint;
    int fd;
    char *offered; /* NULL once all of it is sent */
    size_t offered_sent;
    size_t start, end; /* of the bytes in `unread` */
    char unread[AGENT_LINE_BYTES];
};

/* Loads the agent unless it is there already. First prints `warning` as a notice, unless that is
 * NULL or the JVM is known to refuse agents. Errors in this file name only the cause. */
int agent_link_open(struct agent_link *link, struct process *process, const struct hotspot *vm,
                    const char *warning, struct error *error);
void agent_link_close(struct agent_link *link);

/* Sends a request: words with tabs between them, and a newline. */
int agent_link_send(struct agent_link *link, const char *request, struct error *error);

/* The next line, which the caller may change, and which lasts until the next call. NULL on an
 * error, or if the line is a refusal. */
char *agent_link_read(struct agent_link *link, int64_t wait_ns, struct error *error);

/* Sends a request and reads its one-line answer. Returns what follows the "ok". */
char *agent_link_ask(struct agent_link *link, const char *request, int64_t wait_ns,
                     struct error *error);

/* Sends and frees lines that get no answer. It never waits: they are dropped if the agent is
 * behind. */
void agent_link_offer(struct agent_link *link, char *lines);
