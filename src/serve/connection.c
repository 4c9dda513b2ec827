#include "serve/connection.h"

#include <libwebsockets.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "output/json_text.h"
#include "serve/bounds.h"
#include "serve/rate_limit.h"
#include "serve/request_read.h"
#include "serve/response.h"

#define SEND_BUFFER_BYTES (256 * 1024)
#define NEVER INT64_MAX

_Static_assert(PACKET_HEADROOM >= LWS_PRE, "a frame's header must fit before a packet");

enum stage {
    STAGE_ASKING,
    STAGE_WAITING, /* for an answer, or for its WebSocket to open */
    STAGE_ANSWERED,
    STAGE_STREAMING,
    STAGE_DROPPED,
};

struct connection {
    struct connections *all;
    struct lws *socket;
    enum stage stage;
    bool is_head, is_trusted;
    int64_t opened_ns, deadline_ns;
    VEC(struct packet *) backlog;
    size_t backlog_bytes, sent_bytes; /* the latter of its first packet */
    char message[SERVE_MESSAGE_BYTES];
    size_t message_size;
    int64_t message_due_ns;
};

static void drop(struct connection *connection)
{
    struct linger at_once = {.l_onoff = 1};

    connection->stage = STAGE_DROPPED;
    connection->deadline_ns = NEVER;
    setsockopt(lws_get_socket_fd(connection->socket), SOL_SOCKET, SO_LINGER, &at_once,
               sizeof at_once);
    lws_set_timeout(connection->socket, PENDING_TIMEOUT_USER_OK, LWS_TO_KILL_ASYNC);
}

static void enqueue(struct connection *connection, struct packet *packet)
{
    if (!connection->backlog.count) {
        connection->deadline_ns = now_ns() + SERVE_TIMEOUT_NS;
        lws_callback_on_writable(connection->socket);
    }
    *vec_push(&connection->backlog) = packet_hold(packet);
    connection->backlog_bytes += packet->size;
}

static void answer_with(struct connection *connection, struct packet *head, struct packet *body)
{
    if (connection->stage == STAGE_WAITING) {
        connection->stage = STAGE_ANSWERED;
        lws_rx_flow_control(connection->socket, true);
        enqueue(connection, head);
        if (body && body->size && !connection->is_head)
            enqueue(connection, body);
    }
    packet_release(head);
}

void connection_answer(struct connection *connection, const char *content_type, struct packet *body)
{
    answer_with(connection, response_head(content_type, body->size), body);
}

void connection_refuse(struct connection *connection, const struct refusal *refusal)
{
    connection->all->refused++;
    answer_with(connection, response_refusal(refusal, connection->is_head), NULL);
}

void connection_send(struct connection *connection, struct packet *message)
{
    if (connection->stage != STAGE_STREAMING)
        return;
    if (connection->backlog_bytes < SERVE_BACKLOG_BYTES) {
        enqueue(connection, message);
        return;
    }
    connection->all->dropped++;
    drop(connection);
}

int connection_socket(const struct connection *connection)
{
    return lws_get_socket_fd(connection->socket);
}

void connection_trust(struct connection *connection)
{
    connection->is_trusted = true;
}

static void set_cork(const struct connection *connection, int is_on)
{
    setsockopt(lws_get_socket_fd(connection->socket), IPPROTO_TCP, TCP_CORK, &is_on, sizeof is_on);
}

/* The library keeps what the socket does not take, and calls us again only once that is sent. */
static int write_backlog(struct connection *connection)
{
    bool is_stream = connection->stage == STAGE_STREAMING, has_many = connection->backlog.count > 1;
    struct packet **packets = connection->backlog.items;
    size_t done = 0;
    int result = 0;

    if (has_many)
        set_cork(connection, true);
    while (done < connection->backlog.count && result >= 0 &&
           !lws_partial_buffered(connection->socket)) {
        struct packet *packet = packets[done];
        size_t size = is_stream
                          ? packet->size
                          : MIN(packet->size - connection->sent_bytes, CONNECTION_WRITE_BYTES);

        result = lws_write(connection->socket, (uint8_t *)packet->bytes + connection->sent_bytes,
                           size, is_stream ? LWS_WRITE_TEXT : LWS_WRITE_HTTP);
        connection->backlog_bytes -= size;
        connection->sent_bytes += size;
        if (connection->sent_bytes == packet->size) {
            connection->sent_bytes = 0;
            packet_release(packets[done++]);
        }
    }
    if (has_many)
        set_cork(connection, false);
    connection->backlog.count -= done;
    if (done)
        memmove(packets, packets + done, connection->backlog.count * sizeof(struct packet *));
    return result;
}

int connection_on_writable(struct connection *connection)
{
    if (connection->stage != STAGE_ANSWERED && connection->stage != STAGE_STREAMING)
        return 0;
    if (write_backlog(connection) < 0)
        return -1;

    bool has_more = connection->backlog.count || lws_partial_buffered(connection->socket);
    bool is_stream = connection->stage == STAGE_STREAMING;
    connection->deadline_ns = has_more || !is_stream ? now_ns() + SERVE_TIMEOUT_NS : NEVER;
    if (has_more)
        lws_callback_on_writable(connection->socket);
    if (has_more || (is_stream && !connection->all->is_closing))
        return 0;
    if (is_stream)
        lws_close_reason(connection->socket, LWS_CLOSE_STATUS_GOINGAWAY, NULL, 0);
    return -1;
}

/* For a socket that has been sent nothing yet, and so has room. */
static void refuse_at_once(struct connections *all, int fd, const struct refusal *refusal)
{
    struct packet *packet = response_refusal(refusal, false);

    send(fd, packet->bytes, packet->size, MSG_DONTWAIT | MSG_NOSIGNAL);
    packet_release(packet);
    all->refused++;
}

int connection_on_request(struct connection *connection, const char *upgrade)
{
    struct connections *all = connection->all;
    struct request request;
    struct refusal refusal;

    if (connection->stage != STAGE_ASKING || all->is_closing)
        return -1;

    bool is_valid = request_read(connection->socket, upgrade, &request, &refusal);
    connection->stage = STAGE_WAITING;
    connection->is_head = request.is_head;
    if (!upgrade) {
        connection->deadline_ns = NEVER;
        lws_set_timeout(connection->socket, NO_PENDING_TIMEOUT, 0);
        /* The library would spin on input that it does not mean to read yet. This also stops it
         * from writing, so it lasts only until there is an answer. */
        lws_rx_flow_control(connection->socket, false);
    }
    if (is_valid && all->handlers.on_request(all->handlers.daemon, connection, &request, &refusal))
        return 0;
    if (upgrade)
        refuse_at_once(all, lws_get_socket_fd(connection->socket), &refusal);
    else
        connection_refuse(connection, &refusal);
    return upgrade ? -1 : 0;
}

int connection_on_established(struct connection *connection)
{
    if (connection->stage != STAGE_WAITING)
        return -1;
    connection->stage = STAGE_STREAMING;
    connection->deadline_ns = NEVER;
    return 0;
}

static int hang_up(struct connection *connection, enum lws_close_status status, const char *why)
{
    connection->all->dropped++;
    connection->stage = STAGE_DROPPED;
    connection->deadline_ns = now_ns() + SERVE_TIMEOUT_NS;
    lws_close_reason(connection->socket, status, (uint8_t *)why, strlen(why));
    return -1;
}

int connection_on_fragment(struct connection *connection, const char *bytes, size_t size)
{
    const struct server_handlers *handlers = &connection->all->handlers;

    if (connection->stage != STAGE_STREAMING || connection->all->is_closing)
        return 0;
    if (size > sizeof connection->message - connection->message_size)
        return hang_up(connection, LWS_CLOSE_STATUS_MESSAGE_TOO_LARGE, "the message is too long");
    if (!rate_limit_take(&connection->message_due_ns, SERVE_MESSAGES_PER_S, now_ns()))
        return hang_up(connection, LWS_CLOSE_STATUS_POLICY_VIOLATION, "too many messages a second");
    if (size)
        memcpy(connection->message + connection->message_size, bytes, size);
    connection->message_size += size;
    if (lws_is_final_fragment(connection->socket)) {
        handlers->on_message(handlers->daemon, connection, connection->message,
                             connection->message_size);
        connection->message_size = 0;
    }
    return 0;
}

void connection_on_close(struct connection *connection)
{
    struct connections *all = connection->all;

    lws_set_opaque_user_data(connection->socket, NULL);
    all->handlers.on_close(all->handlers.daemon, connection);
    vec_retain(other, &all->open, *other != connection);
    vec_each (packet, &connection->backlog)
        packet_release(*packet);
    free(connection->backlog.items);
    free(connection);
}

static void turn_away(struct connections *all, int fd)
{
    struct refusal refusal;
    char unread[SERVE_HEADER_BYTES];

    request_refuse(&refusal, HTTP_UNAVAILABLE, "%d connections are open, which is the most",
                   SERVE_CONNECTIONS_MAX);
    refuse_at_once(all, fd, &refusal);
    /* Closing with input unread would reset the connection. */
    recv(fd, unread, sizeof unread, MSG_DONTWAIT);
    close(fd);
}

/* Strangers must not lock a scraper out. The one that is dropped is gone before the next poll. */
static bool make_room(struct connections *all)
{
    struct connection *oldest = NULL;

    vec_each (each, &all->open) {
        if (!(*each)->is_trusted && (*each)->stage != STAGE_DROPPED &&
            (!oldest || (*each)->opened_ns < oldest->opened_ns))
            oldest = *each;
    }
    if (!oldest)
        return false;
    all->dropped++;
    drop(oldest);
    return true;
}

void connections_add(struct connections *all, struct lws_vhost *host, int fd)
{
    int bytes = SEND_BUFFER_BYTES, on = 1;

    if (all->open.count >= SERVE_CONNECTIONS_MAX && !make_room(all)) {
        turn_away(all, fd);
        return;
    }
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);

    /* It closes the descriptor if it fails. */
    struct lws *socket = lws_adopt_socket_vhost(host, fd);

    if (!socket)
        return;

    struct connection *connection = xcalloc(1, sizeof *connection);

    connection->all = all;
    connection->socket = socket;
    connection->opened_ns = now_ns();
    connection->deadline_ns = connection->opened_ns + SERVE_TIMEOUT_NS;
    *vec_push(&all->open) = connection;
    lws_set_opaque_user_data(socket, connection);
}

static bool has_hung_up(const struct connection *connection)
{
    return poll(&(struct pollfd){lws_get_socket_fd(connection->socket), POLLRDHUP, 0}, 1, 0) > 0;
}

void connections_expire(struct connections *all)
{
    vec_each (each, &all->open) {
        struct connection *connection = *each;
        bool is_late = now_ns() >= connection->deadline_ns;

        all->dropped += is_late && connection->stage != STAGE_DROPPED;
        if (is_late || (connection->stage == STAGE_WAITING && has_hung_up(connection)))
            drop(connection);
    }
}

void connections_wind_down(struct connections *all)
{
    all->is_closing = true;
    vec_each (connection, &all->open) {
        if ((*connection)->stage < STAGE_ANSWERED)
            drop(*connection);
        else
            lws_callback_on_writable((*connection)->socket);
    }
}

void connection_send_error(struct connection *connection, pid_t pid, const struct refusal *refusal)
{
    struct packet *packet = packet_new();

    json_text_header(packet->out, "error");
    json_text_integer(packet->out, ',', "status", refusal->code);
    json_text_integer(packet->out, ',', "pid", pid ?: -1);
    json_text_string(packet->out, ',', "message", refusal->reason);
    fputc('}', packet->out);
    connection_send(connection, packet_seal(packet));
    packet_release(packet);
}
