#include "serve/job.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/descriptors.h"
#include "base/threads.h"
#include "serve/gate.h"
#include "target/proc/pidfd.h"
#include "target/proc/procfs.h"

static void *run(void *argument)
{
    struct job *job = argument;

    if (job_check_target(job))
        job->order.run(job);
    job->is_done = true;
    server_wake(job->server);
    return NULL;
}

struct job *job_start(const struct job_order *order, int pidfd, struct server *server,
                      struct connection *client)
{
    struct job *job = xcalloc(1, sizeof *job);

    job->order = *order;
    job->client = client;
    job->server = server;
    job->pidfd = fcntl(pidfd, F_DUPFD_CLOEXEC, 0);
    job->stop_fd = eventfd(0, EFD_CLOEXEC);
    pthread_mutex_init(&job->lock, NULL);
    if (job->pidfd >= 0 && job->stop_fd >= 0 && threads_start(&job->thread, run, job) == 0)
        return job;
    job_free(job);
    return NULL;
}

void job_stop(struct job *job)
{
    job->is_stopped = true;
    eventfd_write(job->stop_fd, 1);
}

void job_free(struct job *job)
{
    threads_join(&job->thread);
    vec_each (result, &job->results)
        packet_release(*result);
    free(job->results.items);
    descriptor_close_at(&job->pidfd);
    descriptor_close_at(&job->stop_fd);
    pthread_mutex_destroy(&job->lock);
    free(job);
}

struct packet *job_take(struct job *job)
{
    SCOPED_LOCK(&job->lock);
    struct packet *oldest = job->results.count ? job->results.items[0] : NULL;

    vec_retain(result, &job->results, *result != oldest);
    return oldest;
}

void job_post(struct job *job, struct packet *result)
{
    pthread_mutex_lock(&job->lock);
    *vec_push(&job->results) = result;
    pthread_mutex_unlock(&job->lock);
    server_wake(job->server);
}

void job_fail(struct job *job, const struct error *error)
{
    request_refuse(&job->failure, error->status == STATUS_NO_PROCESS ? HTTP_NOT_FOUND : HTTP_FAILED,
                   "%s", error->message);
}

bool job_check_target(struct job *job)
{
    uid_t owner = procfs_owner(job->order.pid);

    if (pidfd_has_ended(job->pidfd))
        return request_refuse(&job->failure, HTTP_NOT_FOUND, "process %d has ended",
                              job->order.pid);
    return gate_may_read(job->order.user, owner) ||
           gate_refuse_user(&job->failure, job->order.user, "that process");
}
