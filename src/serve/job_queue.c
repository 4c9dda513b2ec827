/* The jobs that clients have asked for: how many may run, and where their results go. */
#include <stdlib.h>

#include "base/threads.h"
#include "serve/bounds.h"
#include "serve/response.h"
#include "serve/state.h"

static bool has_room(const struct daemon *daemon, const struct job_order *order,
                     struct refusal *refusal)
{
    bool is_profile = order->kind == JOB_PROFILE;
    int alike = 0, rate_hz = 0;

    vec_each (each, &daemon->jobs) {
        const struct job *job = *each;

        if ((job->order.kind == JOB_PROFILE) != is_profile)
            continue;
        alike++;
        /* One that has been answered or cancelled is only clearing up. */
        if (!job->client)
            continue;
        rate_hz += job->order.rate_hz;
        if (is_profile && job->order.pid == order->pid)
            return request_refuse(refusal, HTTP_TOO_MANY,
                                  "process %d is being profiled already, and each profile costs it",
                                  order->pid);
    }
    if (alike >= (is_profile ? SERVE_PROFILES_MAX : SERVE_SCOPE_JOBS_MAX))
        return request_refuse(refusal, HTTP_TOO_MANY, "%d %s are under way, which is the most",
                              alike, is_profile ? "profiles" : "requests for scopes");
    if (rate_hz + order->rate_hz > SERVE_SCOPE_HZ_MAX)
        return request_refuse(refusal, HTTP_TOO_MANY,
                              "all streams together may take %d samples a second, and %d are left",
                              SERVE_SCOPE_HZ_MAX, SERVE_SCOPE_HZ_MAX - rate_hz);
    return true;
}

bool job_queue_start(struct daemon *daemon, struct connection *client, struct job_order order,
                     struct refusal *refusal)
{
    const struct served *target = targets_find(daemon, order.user, order.pid, refusal);

    if (!target)
        return false;
    order.pid = target->discovered->pid;
    order.run = order.kind == JOB_PROFILE ? job_run_profile : job_run_scopes;
    order.session = daemon->session;
    order.session.runtime.name = target->discovered->status.runtime;
    order.session.runtime.wants_agent = target->discovered->status.has_agent;
    if (!has_room(daemon, &order, refusal))
        return false;

    struct job *job = job_start(&order, target->discovered->pidfd, daemon->server, client);
    if (!job)
        return request_refuse(refusal, HTTP_UNAVAILABLE, "out of threads or descriptors");
    *vec_push(&daemon->jobs) = job;
    return true;
}

static void send_result(struct job *job, struct packet *result)
{
    static const char *const content_types[] = {
        [JOB_PPROF] = "application/octet-stream",
        [JOB_FOLDED] = RESPONSE_TEXT,
        [JOB_TREE] = "application/json",
    };

    if (job->order.kind == JOB_PROFILE) {
        connection_answer(job->client, content_types[job->order.format], result);
        job->client = NULL;
    } else {
        connection_send(job->client, result);
    }
}

/* False once it is done. */
static bool update_job(struct job *job)
{
    bool is_done = job->is_done;

    for (struct packet *result; (result = job_take(job)); packet_release(result)) {
        if (job->client)
            send_result(job, result);
    }
    if (!is_done)
        return true;
    if (job->client && job->failure.code && job->order.kind == JOB_PROFILE)
        connection_refuse(job->client, &job->failure);
    else if (job->client && job->failure.code)
        connection_send_error(job->client, job->order.pid, &job->failure);
    job_free(job);
    return false;
}

void job_queue_update(struct daemon *daemon)
{
    vec_retain(job, &daemon->jobs, update_job(*job));
}

static void cancel(struct job *job)
{
    job->client = NULL;
    job_stop(job);
}

void job_queue_cancel_streams(struct daemon *daemon, const struct connection *client, pid_t pid)
{
    vec_each (job, &daemon->jobs) {
        if ((*job)->client == client && (*job)->order.kind == JOB_SCOPE_STREAM &&
            (!pid || (*job)->order.pid == pid))
            cancel(*job);
    }
}

void job_queue_forget_client(struct daemon *daemon, const struct connection *client)
{
    vec_each (job, &daemon->jobs) {
        if ((*job)->client == client)
            cancel(*job);
    }
}

void job_queue_stop_on(struct daemon *daemon, pid_t pid)
{
    vec_each (job, &daemon->jobs) {
        if ((*job)->order.pid == pid)
            job_stop(*job);
    }
}

void job_queue_end(struct daemon *daemon)
{
    vec_each (job, &daemon->jobs)
        job_stop(*job);
    vec_each (job, &daemon->jobs)
        threads_join(&(*job)->thread);
    job_queue_update(daemon);
    free(daemon->jobs.items);
    daemon->jobs.items = NULL;
}
