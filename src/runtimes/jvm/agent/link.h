/* A connection to the agent in a JVM. The agent undoes what was asked for once it is closed. */
#pragma once

#include "target/proc/process.h"

#define AGENT_LINE_BYTES 16384

struct agent_link;

/* Loads the agent unless it is there already. It first gives `warning` as a notice, unless that is
 * NULL or the JVM is seen to refuse agents. Messages here name only the cause. */
struct agent_link *agent_link_open(struct process *process, const char *warning,
                                   struct error *error);
void agent_link_close(struct agent_link *link);

const struct module *agent_link_module(const struct agent_link *link);

/* Sends a request: words with tabs between them, and a newline. */
int agent_link_send(struct agent_link *link, const char *request, struct error *error);

/* The next line, for strsep, until the next call. NULL also if that is a refusal. */
char *agent_link_read(struct agent_link *link, int64_t wait_ns, struct error *error);

/* Both of those, for a request whose answer is one line. Returns what follows its "ok". */
char *agent_link_ask(struct agent_link *link, const char *request, int64_t wait_ns,
                     struct error *error);

/* Takes over lines that get no answer, and never waits: they are dropped if the agent is behind. */
void agent_link_offer(struct agent_link *link, char *lines);
