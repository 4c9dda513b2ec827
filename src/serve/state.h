/* What the parts of the daemon share. Only the server's thread touches it. */
#pragma once

#include "model/aggregate/counters.h"
#include "serve/discovery.h"
#include "serve/gate.h"
#include "serve/job.h"

struct served {
    struct discovered_process *discovered;
    char *labels;
    struct counters counters;
};

/* A WebSocket client. */
struct subscriber {
    struct connection *connection;
    uid_t user;
    pid_t pid; /* 0: the reports of every target that the user may read */
    bool wants_reports;
};

struct daemon {
    struct session_options session;
    size_t groups_max;
    struct gate gate;
    struct server *server;
    struct discovery *discovery;

    VEC(struct served) targets;
    VEC(struct subscriber) subscribers;
    VEC(struct job *) jobs;
    int64_t request_due_ns;
    struct packet *metrics; /* the last scrape, until the next tick */
};

/* targets.c */

/* Takes in new targets and their reports, and lets go of those that have ended. */
void targets_update(struct daemon *daemon);
void targets_end(struct daemon *daemon);

/* target_lookup.c */

size_t targets_count_readable(const struct daemon *daemon, uid_t user);

/* With a pid of 0, the only one that the user may read. This is how a request gets at a process,
 * and the only way. */
const struct served *targets_find(const struct daemon *daemon, uid_t user, pid_t pid,
                                  struct refusal *refusal);

/* job_queue.c */

bool job_queue_start(struct daemon *daemon, struct connection *client, struct job_order order,
                     struct refusal *refusal);

/* Passes results on, and frees the jobs that are done. */
void job_queue_update(struct daemon *daemon);

/* A client's scope streams of one process, or with a pid of 0 all of them. */
void job_queue_cancel_streams(struct daemon *daemon, const struct connection *client, pid_t pid);
void job_queue_forget_client(struct daemon *daemon, const struct connection *client);
void job_queue_stop_on(struct daemon *daemon, pid_t pid);
void job_queue_end(struct daemon *daemon);

/* stream.c */

bool stream_subscribe(struct daemon *daemon, struct connection *connection, uid_t user,
                      const struct request *request, struct refusal *refusal);
void stream_unsubscribe(struct daemon *daemon, const struct connection *connection);
void stream_report(struct daemon *daemon, uid_t owner, const struct snapshot *snapshot);
void stream_receive(struct daemon *daemon, struct connection *connection, const char *bytes,
                    size_t size);

/* routes.c */

bool routes_serve(struct daemon *daemon, struct connection *connection,
                  const struct request *request, struct refusal *refusal);

/* scrape.c */

struct packet *scrape_write(const struct daemon *daemon);
