/* A CPU profile, as `fiberprof profile` takes it. It has a BPF loader of its own, with no probe and
 * no hook on context switches. */
#include <poll.h>

#include "base/clock.h"
#include "capture/profile/stacks.h"
#include "output/profile/profile_write.h"
#include "serve/job.h"

static void record(struct job *job, struct session *session, struct session_status *status)
{
    int64_t until_ns = now_ns() + job->order.seconds * NS_PER_S;
    struct pollfd sources[] = {{job->stop_fd, POLLIN, 0}, {session_news_fd(session), POLLIN, 0}};

    for (session_status(session, status);
         !job->is_stopped && status->state < TRACKER_ENDED && now_ns() < until_ns;
         session_status(session, status)) {
        struct timespec timeout = clock_span(until_ns - now_ns());

        ppoll(sources, ARRAY_SIZE(sources), &timeout, NULL);
    }
    session_end(session);
    session_status(session, status);
}

static void post_profile(struct job *job, struct profile *profile,
                         const struct session_status *status)
{
    static void (*const writers[])(FILE * out, const struct profile *profile) = {
        [JOB_PPROF] = profile_pprof_write,
        [JOB_FOLDED] = profile_folded_write,
        [JOB_TREE] = profile_tree_write,
    };

    if (job->order.group[0] && profile->total_count == 0) {
        request_refuse(&job->failure, HTTP_NOT_FOUND,
                       "no sample matched group; a profile without it shows the groups");
        return;
    }

    struct packet *packet = packet_new();
    profile->pid = job->order.pid;
    session_describe_profile(status, profile);
    writers[job->order.format](packet->out, profile);
    job_post(job, packet_seal(packet));
}

void job_run_profile(struct job *job)
{
    struct session_options options = job->order.session;
    struct session_status status;
    struct error error;

    options.pid = job->order.pid;
    options.shared_bpf = NULL;
    options.delivers_every_ns = 0;
    options.governor.mode = MODE_SAMPLE;
    options.stacks =
        stacks_new(&(struct stacks_options){.kind = PROFILE_CPU,
                                            .group = job->order.group[0] ? job->order.group : NULL,
                                            .runtime = options.runtime});

    struct session *session = session_start(&options, &error);
    if (!session) {
        job_fail(job, &error);
    } else if (job_check_target(job)) {
        record(job, session, &status);

        struct profile *profile = stacks_finish(options.stacks, &error);
        if (profile && status.state != TRACKER_FAILED)
            post_profile(job, profile, &status);
        else
            job_fail(job, profile ? &status.error : &error);
    }
    if (session)
        session_free(session);
    stacks_free(options.stacks);
}
