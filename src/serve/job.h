/* Work that a client has asked for, on a thread of its own. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "capture/session/session.h"
#include "serve/server.h"

enum job_kind {
    JOB_PROFILE,
    JOB_SCOPE,
    JOB_SCOPE_STREAM,
};

enum job_format {
    JOB_PPROF,
    JOB_FOLDED,
    JOB_TREE,
};

struct job;

struct job_order {
    enum job_kind kind;
    void (*run)(struct job *job); /* on the job's thread */
    uid_t user;                   /* who asked */
    pid_t pid;
    int rate_hz;

    /* Of a profile. */
    int seconds;
    enum job_format format;
    char group[REQUEST_VALUE_SIZE]; /* as --group; "" for all */
    struct session_options session;
};

struct job {
    struct job_order order;
    struct connection *client; /* NULL once it has gone, or wants no more */
    struct refusal failure;    /* set by the thread; its code is 0 if all went well */
    int pidfd;                 /* of the process that was selected */
    int stop_fd;               /* readable once `is_stopped` */
    atomic_bool is_stopped, is_done;

    struct server *server;
    pthread_t thread;
    pthread_mutex_t lock;
    VEC(struct packet *) results;
};

/* NULL if there is no thread or descriptor to be had. */
struct job *job_start(const struct job_order *order, int pidfd, struct server *server,
                      struct connection *client);

/* It ends soon, with what it has. */
void job_stop(struct job *job);
void job_free(struct job *job);

/* The oldest result, which is then the caller's; NULL if there is none. */
struct packet *job_take(struct job *job);

/* For the job's own thread. */
void job_post(struct job *job, struct packet *result);
void job_fail(struct job *job, const struct error *error);

/* Call before and after opening the pid, which may by then be another process's, or run a setuid
 * program. */
bool job_check_target(struct job *job);

void job_run_profile(struct job *job);
void job_run_scopes(struct job *job);
