#include "serve/server.h"

#include <errno.h>
#include <libwebsockets.h>
#include <stdlib.h>
#include <unistd.h>

#include "serve/bounds.h"

#define ACCEPTS_AT_ONCE 16
#define FAREWELL_NS (500 * NS_PER_MS)

struct server {
    lws_sorted_usec_list_t timer; /* first, since its callback is given nothing else */
    struct lws_context *library;
    struct lws_vhost *host;
    struct lws *listener;
    int64_t tick_ns;
    struct connections connections;
};

static void accept_some(struct server *server)
{
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        int fd =
            accept4(lws_get_socket_fd(server->listener), NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        /* Out of descriptors, say: trying again at once would spin. The next tick resumes. */
        if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)
            lws_rx_flow_control(server->listener, false);
        if (fd < 0)
            return;
        connections_add(&server->connections, server->host, fd);
    }
}

static int on_event(struct lws *socket, enum lws_callback_reasons reason, void *user, void *in,
                    size_t size)
{
    struct server *server = socket ? lws_context_user(lws_get_context(socket)) : NULL;
    struct connection *connection = socket ? lws_get_opaque_user_data(socket) : NULL;

    (void)user;
    switch (reason) {
    case LWS_CALLBACK_RAW_RX_FILE:
        if (server)
            accept_some(server);
        return 0;
    case LWS_CALLBACK_EVENT_WAIT_CANCELLED:
        if (server && server->listener && !server->connections.is_closing)
            server->connections.handlers.on_wake(server->connections.handlers.daemon);
        return 0;
    case LWS_CALLBACK_HTTP:
    case LWS_CALLBACK_HTTP_CONFIRM_UPGRADE:
        return connection
                   ? connection_on_request(connection, reason == LWS_CALLBACK_HTTP ? NULL : in)
                   : -1;
    case LWS_CALLBACK_ESTABLISHED:
        return connection ? connection_on_established(connection) : -1;
    case LWS_CALLBACK_RECEIVE:
        return connection ? connection_on_fragment(connection, in, size) : -1;
    case LWS_CALLBACK_HTTP_WRITEABLE:
    case LWS_CALLBACK_SERVER_WRITEABLE:
        return connection ? connection_on_writable(connection) : 0;
    case LWS_CALLBACK_CLOSED:
    case LWS_CALLBACK_WSI_DESTROY:
        if (connection)
            connection_on_close(connection);
        return 0;
    default:
        return 0;
    }
}

static void on_timer(lws_sorted_usec_list_t *timer)
{
    struct server *server = (struct server *)timer;

    connections_expire(&server->connections);
    if (!server->connections.is_closing) {
        lws_rx_flow_control(server->listener, true);
        server->connections.handlers.on_tick(server->connections.handlers.daemon);
    }
    lws_sul_schedule(server->library, 0, timer, on_timer, server->tick_ns / NS_PER_US);
}

struct server *server_open(int listener, int64_t tick_ns, const struct server_handlers *handlers,
                           struct error *error)
{
    static const struct lws_protocols protocols[] = {
        {.name = "fiberprof",
         .callback = on_event,
         .rx_buffer_size = (size_t)2 * SERVE_MESSAGE_BYTES,
         .tx_packet_size = CONNECTION_WRITE_BYTES},
        {0},
    };
    struct server *server = xcalloc(1, sizeof *server);
    struct lws_context_creation_info info = {
        .port = CONTEXT_PORT_NO_LISTEN_SERVER,
        .protocols = protocols,
        .options = LWS_SERVER_OPTION_EXPLICIT_VHOSTS,
        .user = server,
        .uid = -1,
        .gid = -1,
        .max_http_header_data = SERVE_HEADER_BYTES,
        /* Beyond our own limit, there are its own descriptors and sockets on their way out. */
        .max_http_header_pool = 2 * SERVE_CONNECTIONS_MAX,
        .fd_limit_per_thread = 2 * SERVE_CONNECTIONS_MAX,
    };

    server->connections.handlers = *handlers;
    server->tick_ns = tick_ns;
    lws_set_log_level(getenv("FIBERPROF_DEBUG") ? LLL_ERR | LLL_WARN : 0, NULL);
    server->library = lws_create_context(&info);
    server->host = server->library ? lws_create_vhost(server->library, &info) : NULL;
    if (server->host)
        server->listener = lws_adopt_descriptor_vhost(server->host, LWS_ADOPT_RAW_FILE_DESC,
                                                      (lws_sock_file_fd_type){.filefd = listener},
                                                      protocols[0].name, NULL);
    else
        close(listener);
    if (server->listener) {
        lws_sul_schedule(server->library, 0, &server->timer, on_timer, 1);
        return server;
    }
    error_set(error, STATUS_FAILED, "cannot start libwebsockets; FIBERPROF_DEBUG=1 shows why");
    server_close(server);
    return NULL;
}

void server_close(struct server *server)
{
    server->tick_ns = FAREWELL_NS / 10;
    if (server->listener)
        lws_rx_flow_control(server->listener, false);
    connections_wind_down(&server->connections);
    for (int64_t until_ns = now_ns() + FAREWELL_NS;
         server->connections.open.count && now_ns() < until_ns;)
        server_run(server);
    if (server->library)
        lws_context_destroy(server->library);
    free(server->connections.open.items);
    free(server);
}

void server_run(struct server *server)
{
    lws_service(server->library, 0);
}

void server_wake(struct server *server)
{
    lws_cancel_service(server->library);
}

const struct connections *server_connections(const struct server *server)
{
    return &server->connections;
}
