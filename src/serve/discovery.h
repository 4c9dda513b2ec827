/*
 * Finds the processes that the command line selects, attaches to them, and lets go of them. All
 * that is slow or can hang happens on its own threads. Nothing but the selection makes it attach.
 */
#pragma once

#include "capture/session/session.h"
#include "serve/settings.h"
#include "target/proc/container.h"

/* A process that has been attached to. */
struct discovered_process {
    pid_t pid;
    int pidfd;
    uid_t owner; /* of the program that the session measures, which ends at an exec */
    struct session *session;
    struct session_status status; /* at the start */
    struct container container;
};

struct discovery_counts {
    size_t left_out;   /* selected now, but not measured */
    uint64_t failures; /* of attaching or measuring, other than for want of a runtime */
};

struct discovery;

/* Each session is started with `options`, but for the pid. */
struct discovery *discovery_open(const struct selection *selection,
                                 const struct session_options *options, struct error *error);

/* Also frees the sessions that have not been returned. */
void discovery_close(struct discovery *discovery);

/* NULL if none is new. Its session is the caller's to collect from, until it is returned. */
struct discovered_process *discovery_take(struct discovery *discovery);
void discovery_return(struct discovery *discovery, struct discovered_process *discovered,
                      bool has_failed);

/* True if there will be no more. If there never was one, `error` says why. */
bool discovery_is_finished(struct discovery *discovery, struct error *error);

struct discovery_counts discovery_count(struct discovery *discovery);

/* Visits, under a lock, each process that is left out though its runtime was found, or though -p
 * names it. */
void discovery_each_refused(struct discovery *discovery,
                            void (*visit)(pid_t pid, const char *command, void *context),
                            void *context);
