/* What each URL gives. */
#include <limits.h>
#include <string.h>

#include "serve/bounds.h"
#include "serve/page.h"
#include "serve/rate_limit.h"
#include "serve/response.h"
#include "serve/state.h"

#define PROFILE_SECONDS 30 /* as in Go's net/http/pprof */
#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

static bool answer_bytes(struct connection *connection, const char *content_type, const char *bytes,
                         size_t size)
{
    struct packet *body = packet_new();

    fwrite(bytes, 1, size, body->out);
    connection_answer(connection, content_type, packet_seal(body));
    packet_release(body);
    return true;
}

/* Sets `user` only where the answer depends on it: with --group-by label, group names are the
 * target's data. */
static bool authorize(const struct daemon *daemon, const struct connection *connection,
                      const char *path, uid_t *user, struct refusal *refusal)
{
    bool is_metrics = strcmp(path, "/metrics") == 0;

    if (is_metrics && !daemon->session.runtime.label_key)
        return true;
    if (!gate_identify(&daemon->gate, connection_socket(connection), user, refusal))
        return false;

    size_t readable = targets_count_readable(daemon, *user);
    /* A scrape is whole or fails, so that no target goes missing unnoticed. */
    if (is_metrics)
        return readable == daemon->targets.count ||
               gate_refuse_user(refusal, *user, "the label values in /metrics");
    return readable || *user == GATE_ADMIN ||
           gate_refuse_user(refusal, *user, "any process that is being measured");
}

static bool answer_metrics(struct daemon *daemon, struct connection *connection)
{
    if (!daemon->metrics)
        daemon->metrics = scrape_write(daemon);
    connection_answer(connection, METRICS_TYPE, daemon->metrics);
    return true;
}

static bool start_profile(struct daemon *daemon, struct connection *connection, uid_t user,
                          const struct request *request, struct refusal *refusal)
{
    static const char *const formats[] = {
        [JOB_PPROF] = "pprof", [JOB_FOLDED] = "folded", [JOB_TREE] = "tree"};
    const char *format = request_parameter(request, "format") ?: formats[JOB_PPROF];
    struct job_order order = {.kind = JOB_PROFILE, .user = user, .seconds = PROFILE_SECONDS};

    snprintf(order.group, sizeof order.group, "%s", request_parameter(request, "group") ?: "");
    while (order.format < ARRAY_SIZE(formats) && strcmp(format, formats[order.format]) != 0)
        order.format++;
    if (order.format == ARRAY_SIZE(formats))
        return request_refuse(refusal, HTTP_BAD_REQUEST, "format must be pprof, folded or tree");
    if (request->is_head)
        return request_refuse(refusal, HTTP_BAD_REQUEST, "a profile needs GET");
    return request_integer(request, "pid", 1, INT_MAX, &order.pid, refusal) &&
           request_integer(request, "seconds", 1, SERVE_PROFILE_SECONDS_MAX, &order.seconds,
                           refusal) &&
           job_queue_start(daemon, connection, order, refusal);
}

bool routes_serve(struct daemon *daemon, struct connection *connection,
                  const struct request *request, struct refusal *refusal)
{
    const char *path = request->path;
    uid_t user = (uid_t)-1;

    if (!gate_admits(&daemon->gate, request, refusal))
        return false;
    if (request->wants_websocket != (strcmp(path, "/ws") == 0))
        return request_refuse(refusal, HTTP_BAD_REQUEST, "/ws is a WebSocket, and nothing else is");
    /* Health checks and unauthorised requests are outside the rate limit. */
    if (strcmp(path, "/healthz") == 0)
        return answer_bytes(connection, RESPONSE_TEXT, "ok\n", strlen("ok\n"));
    if (!authorize(daemon, connection, path, &user, refusal))
        return false;
    connection_trust(connection);
    if (!rate_limit_take(&daemon->request_due_ns, SERVE_REQUESTS_PER_S, now_ns()))
        return request_refuse(refusal, HTTP_TOO_MANY, "over %d requests a second",
                              SERVE_REQUESTS_PER_S);
    if (request->wants_websocket)
        return stream_subscribe(daemon, connection, user, request, refusal);
    if (strcmp(path, "/metrics") == 0)
        return answer_metrics(daemon, connection);
    if (strcmp(path, "/debug/pprof/profile") == 0)
        return start_profile(daemon, connection, user, request, refusal);

    const struct page_file *file = page_find(path);
    if (file)
        return answer_bytes(connection, page_type(file), file->bytes, file->size);
    return request_refuse(
        refusal, HTTP_NOT_FOUND,
        "not found; there are /, /metrics, /ws, /debug/pprof/profile and /healthz");
}
