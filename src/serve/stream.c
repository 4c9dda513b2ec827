/* /ws: reports for every client that wants them, and scopes for one that asks. */
#include <limits.h>

#include "output/report/report_json.h"
#include "serve/bounds.h"
#include "serve/message.h"
#include "serve/state.h"

bool stream_subscribe(struct daemon *daemon, struct connection *connection, uid_t user,
                      const struct request *request, struct refusal *refusal)
{
    int pid = 0, wants_reports = true;

    if (!request_integer(request, "pid", 1, INT_MAX, &pid, refusal) ||
        !request_integer(request, "reports", false, true, &wants_reports, refusal) ||
        (pid && !targets_find(daemon, user, pid, refusal)))
        return false;
    if (daemon->subscribers.count >= SERVE_WEBSOCKETS_MAX)
        return request_refuse(refusal, HTTP_UNAVAILABLE,
                              "%d WebSockets are open, which is the most", SERVE_WEBSOCKETS_MAX);
    *vec_push(&daemon->subscribers) = (struct subscriber){connection, user, pid, wants_reports};
    return true;
}

static struct subscriber *subscriber_of(struct daemon *daemon, const struct connection *connection)
{
    vec_each (subscriber, &daemon->subscribers) {
        if (subscriber->connection == connection)
            return subscriber;
    }
    return NULL;
}

void stream_unsubscribe(struct daemon *daemon, const struct connection *connection)
{
    vec_retain(subscriber, &daemon->subscribers, subscriber->connection != connection);
}

void stream_report(struct daemon *daemon, uid_t owner, const struct snapshot *snapshot)
{
    struct packet *packet = NULL;

    vec_each (subscriber, &daemon->subscribers) {
        if (!subscriber->wants_reports || !gate_may_read(subscriber->user, owner) ||
            (subscriber->pid && subscriber->pid != snapshot->pid))
            continue;
        if (!packet) {
            packet = packet_new();
            report_json_write(packet->out, snapshot);
            packet_seal(packet);
        }
        connection_send(subscriber->connection, packet);
    }
    packet_release(packet);
}

static bool handle_message(struct daemon *daemon, const struct subscriber *subscriber,
                           const struct message *message, struct refusal *refusal)
{
    struct job_order order = {
        .kind = message->type == MESSAGE_SCOPE ? JOB_SCOPE : JOB_SCOPE_STREAM,
        .user = subscriber->user,
        .pid = message->pid ?: subscriber->pid,
        .rate_hz = message->rate_hz,
    };

    if (order.kind == JOB_SCOPE_STREAM) {
        if (order.rate_hz && !targets_find(daemon, order.user, order.pid, refusal))
            return false;
        job_queue_cancel_streams(daemon, subscriber->connection, order.pid);
        if (!order.rate_hz)
            return true;
    }
    return job_queue_start(daemon, subscriber->connection, order, refusal);
}

void stream_receive(struct daemon *daemon, struct connection *connection, const char *bytes,
                    size_t size)
{
    const struct subscriber *subscriber = subscriber_of(daemon, connection);
    struct message message;
    struct refusal refusal;

    if (subscriber && (!message_parse(bytes, size, &message, &refusal) ||
                       !handle_message(daemon, subscriber, &message, &refusal)))
        connection_send_error(connection, message.pid, &refusal);
}
