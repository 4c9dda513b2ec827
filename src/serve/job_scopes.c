/* A process's scopes for a WebSocket client: once, or sampled and sent in batches. */
#include <inttypes.h>
#include <stdlib.h>

#include "capture/scopes/scope_poller.h"
#include "output/json_text.h"
#include "output/words.h"
#include "serve/bounds.h"
#include "serve/job.h"

#define BATCH_NS (100 * NS_PER_MS)
#define BATCH_PATHS_MAX 1000
#define READ_TRIES 100

struct timed_sample {
    uint32_t offset_ns, place; /* in the batch's paths */
};

/* Each batch lists the paths that it uses, so that it can be read alone. */
struct batch {
    int64_t start_ns, start_unix_ns, dropped;
    VEC(struct timed_sample) samples;
    VEC(uint32_t) paths;
    VEC(uint32_t) places; /* by path: one more than its place in `paths`, or 0 */
};

static void write_path(FILE *out, const struct scopes *scopes, uint32_t id)
{
    struct scope_path path;

    scopes_path(scopes, id, &path);
    json_text_integer(out, '{', "tid", path.tid ?: -1);
    json_text_string(out, ',', "label", path.label);
    fputs(",\"scopes\":[", out);
    for (size_t i = 0; i < path.depth; i++) {
        fputs(i ? "," : "", out);
        json_text_write(out, path.names[i]);
    }
    fputs("]}", out);
}

static struct packet *begin_message(const struct job *job, const char *type, int64_t unix_ns)
{
    struct packet *packet = packet_new();

    json_text_header(packet->out, type);
    json_text_integer(packet->out, ',', "pid", job->order.pid);
    json_text_string(packet->out, ',', "start", words_timestamp(unix_ns).text);
    return packet;
}

static void post_current(struct job *job, struct scopes *scopes)
{
    struct packet *packet = begin_message(job, "scope", clock_read_ns(CLOCK_REALTIME));
    size_t count = scopes_count_stacks(scopes), open = 0, torn = 0;

    fputs(",\"paths\":[", packet->out);
    for (size_t i = 0; i < count; i++) {
        struct scope_reading reading = scopes_read_stack(scopes, i);

        for (int tried = 1; reading.outcome == SCOPE_TORN && tried < READ_TRIES; tried++)
            reading = scopes_read_stack(scopes, i);
        torn += reading.outcome == SCOPE_TORN;
        if (reading.outcome == SCOPE_OPEN) {
            fputs(open++ ? "," : "", packet->out);
            write_path(packet->out, scopes, reading.path);
        }
    }
    fprintf(packet->out, "],\"torn\":%zu}", torn);
    job_post(job, packet_seal(packet));
}

static void add_sample(void *context, int64_t time_ns, uint32_t path)
{
    struct batch *batch = context;

    while (batch->places.count <= path)
        (void)vec_push(&batch->places);

    uint32_t *place = &batch->places.items[path];
    if (batch->samples.count == SERVE_BATCH_SAMPLES_MAX ||
        (!*place && batch->paths.count == BATCH_PATHS_MAX)) {
        batch->dropped++;
        return;
    }
    if (!*place) {
        *vec_push(&batch->paths) = path;
        *place = batch->paths.count;
    }
    *vec_push(&batch->samples) = (struct timed_sample){time_ns - batch->start_ns, *place - 1};
}

/* Then begins the next. `before` is the poller as it was when this one began. */
static void post_batch(struct job *job, struct batch *batch, const struct scope_poller *poller,
                       const struct scope_poller *before)
{
    struct packet *packet = begin_message(job, "scope_samples", batch->start_unix_ns);
    int64_t duration_ns = now_ns() - batch->start_ns;
    FILE *out = packet->out;

    fprintf(out,
            ",\"duration_ns\":%" PRId64 ",\"hz\":%d,\"rounds\":%" PRId64 ",\"torn\":%" PRId64
            ",\"dropped\":%" PRId64 ",\"paths\":[",
            duration_ns, poller->rate_hz, poller->rounds - before->rounds,
            poller->torn - before->torn, batch->dropped);
    vec_each (path, &batch->paths) {
        fputs(path == batch->paths.items ? "" : ",", out);
        write_path(out, poller->scopes, *path);
        batch->places.items[*path] = 0;
    }
    fputs("],\"samples\":[", out);
    vec_each (sample, &batch->samples)
        fprintf(out, "%s[%u,%u]", sample == batch->samples.items ? "" : ",", sample->offset_ns,
                sample->place);
    fputs("]}", out);
    job_post(job, packet_seal(packet));

    batch->start_ns += duration_ns;
    batch->start_unix_ns = clock_read_ns(CLOCK_REALTIME) - (now_ns() - batch->start_ns);
    batch->samples.count = batch->paths.count = batch->dropped = 0;
}

static void stream(struct job *job, struct scopes *scopes)
{
    struct batch batch = {.start_ns = now_ns(), .start_unix_ns = clock_read_ns(CLOCK_REALTIME)};
    struct scope_poller poller = {
        .scopes = scopes, .rate_hz = job->order.rate_hz, .visit = add_sample, .context = &batch};
    struct error error;

    while (!job->is_stopped && !poller.has_ended) {
        struct scope_poller before = poller;

        if (scope_poller_run(&poller, now_ns() + BATCH_NS, &error) < 0) {
            job_fail(job, &error);
            break;
        }
        post_batch(job, &batch, &poller, &before);
    }
    free(batch.samples.items);
    free(batch.paths.items);
    free(batch.places.items);
}

void job_run_scopes(struct job *job)
{
    struct error error;
    struct scopes *scopes = scopes_open(job->order.pid, &error);

    if (!scopes)
        job_fail(job, &error);
    else if (!scopes_exist(scopes))
        request_refuse(&job->failure, HTTP_NOT_FOUND,
                       "process %d has entered no scope; it needs fiberprof/scope.h or the Dart "
                       "package, in a build that keeps them",
                       job->order.pid);
    else if (job_check_target(job))
        (job->order.kind == JOB_SCOPE ? post_current : stream)(job, scopes);
    scopes_close(scopes);
}
