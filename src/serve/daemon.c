#include "serve/daemon.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "serve/address.h"
#include "serve/state.h"
#include "target/proc/launch.h"

#define GROUPS_DEFAULT 50
#define TICK_MAX_NS (250 * NS_PER_MS)
#define LARGE_BYTES (64 * 1024)

static void on_close(struct daemon *daemon, struct connection *connection)
{
    job_queue_forget_client(daemon, connection);
    stream_unsubscribe(daemon, connection);
}

static void on_tick(struct daemon *daemon)
{
    targets_update(daemon);
    packet_release(daemon->metrics);
    daemon->metrics = NULL;
}

static int open_server(struct daemon *daemon, const struct serve_settings *settings,
                       union address *address, struct error *error)
{
    const char *text = settings->listen ?: ADDRESS_DEFAULT;
    struct server_handlers handlers = {daemon,   routes_serve, stream_receive,
                                       on_close, on_tick,      job_queue_update};
    struct gate *gate = &daemon->gate;

    if (!address_parse(text, address))
        return fail(error, STATUS_USAGE,
                    "bad --listen '%.80s': expected an address and a port, such as " ADDRESS_DEFAULT
                    " or [::1]:9747",
                    text);
    if (!address_is_loopback(address) && !settings->token_file)
        return fail(error, STATUS_USAGE,
                    "will not listen on %s, which other machines can reach, without a token; give "
                    "--token-file FILE",
                    text);
    if (settings->token_file && gate_read_token(gate, settings->token_file, error) < 0)
        return -1;
    gate->hosts = settings->hosts;
    gate->sudo_caller = launch_sudo_caller();
    /* The network may have chosen that name, so it counts only beside a token. */
    if (gate->token[0])
        gethostname(gate->own_name, sizeof gate->own_name - 1);

    int listener = address_listen(address, error);
    int64_t tick_ns = MIN(daemon->session.delivers_every_ns / 4, TICK_MAX_NS);
    daemon->server = listener < 0 ? NULL : server_open(listener, tick_ns, &handlers, error);
    return daemon->server ? 0 : -1;
}

int daemon_run(const struct serve_settings *settings, const struct session_options *options,
               bool (*must_stop)(void), struct error *error)
{
    struct daemon daemon = {.session = *options,
                            .groups_max = settings->groups_max ?: GROUPS_DEFAULT};
    char text[ADDRESS_TEXT_SIZE];
    union address address;

    *error = (struct error){0};
    /* Left to itself, glibc raises this after the first scrape, and each arena then keeps
     * megabytes. */
    mallopt(M_MMAP_THRESHOLD, LARGE_BYTES);
    if (open_server(&daemon, settings, &address, error) < 0)
        return -1;
    daemon.session.ends_at_exec = true;

    struct objects_options wanted =
        shared_bpf_options(options->governor.mode, &options->runtime, TARGETS_MAX - 1);
    wanted.bpf.has_unrelated_targets = true;
    daemon.session.shared_bpf = shared_bpf_open(&wanted, RUNTIME_NONE);
    if (shared_bpf_wait(daemon.session.shared_bpf, error)) {
        address_write(&address, text);
        notice("listening on http://%s", text);
        daemon.discovery = discovery_open(&settings->selection, &daemon.session, error);
    }
    while (daemon.discovery && !must_stop() && !discovery_is_finished(daemon.discovery, error))
        server_run(daemon.server);

    targets_end(&daemon);
    job_queue_end(&daemon);
    server_close(daemon.server);
    discovery_close(daemon.discovery);
    shared_bpf_close(daemon.session.shared_bpf);
    packet_release(daemon.metrics);
    free(daemon.subscribers.items);
    return error->status == STATUS_OK ? 0 : -1;
}
