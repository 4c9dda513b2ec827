/*
 * Finds the processes that the command line selects, attaches to them, and lets go of them. All
 * that is slow or can hang happens on its own threads. Nothing but the selection makes it attach.
 */
#pragma once

#include "capture/session/session.h"
#include "serve/settings.h"
#include "target/proc/container.h"

/* A process that has been attached to. */
struct recruit {
    pid_t pid;
    int pidfd;
    uid_t owner; /* of the program that the session measures, which ends at an exec */
    struct session *session;
    struct session_status status; /* at the start */
    struct container container;
};

struct roster_counts {
    size_t left_out;   /* selected now, but not measured */
    uint64_t failures; /* of attaching or measuring, other than for want of a runtime */
};

struct roster;

/* Each session is started with `options`, but for the pid. */
struct roster *roster_open(const struct selection *selection, const struct session_options *options,
                           struct error *error);

/* Also frees the sessions that have not been dismissed. */
void roster_close(struct roster *roster);

/* NULL if none is new. Its session is the caller's to collect from, until it is dismissed. */
struct recruit *roster_take(struct roster *roster);
void roster_dismiss(struct roster *roster, struct recruit *recruit, bool has_failed);

/* True if there will be no more. If there never was one, `error` says why. */
bool roster_is_spent(struct roster *roster, struct error *error);

struct roster_counts roster_count(struct roster *roster);

/* Visits, under a lock, each process that is left out though its runtime was found, or though -p
 * names it. */
void roster_each_refused(struct roster *roster,
                         void (*visit)(pid_t pid, const char *command, void *context),
                         void *context);
