#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "serve/address.h"
#include "serve/peer.h"

#define USER 54321

struct pair {
    int client, server;
};

/* The client's socket is USER's, and the server's is root's. */
static struct pair connect_pair(const char *listens_on, const char *connects_to)
{
    union address served, called;
    struct error error;
    struct pair pair;

    if (geteuid() != 0)
        skip(); /* only root can make another user's socket */
    assert_true(address_parse(listens_on, &served) && address_parse(connects_to, &called));

    int listener = address_listen(&served, &error);
    if (listener < 0 && served.any.sa_family == AF_INET6)
        skip();
    called.v4.sin_port = served.v4.sin_port; /* at the same offset in both families */
    setfsuid(USER);
    pair.client = socket(called.any.sa_family, SOCK_STREAM, 0);
    setfsuid(0);
    assert_int_equal(connect(pair.client, &called.any, sizeof called), 0);
    pair.server = accept(listener, NULL, NULL);
    close(listener);
    return pair;
}

static void assert_user_until_closed(struct pair pair)
{
    uid_t user = 0;

    assert_int_equal(peer_user(pair.server, &user), 0);
    assert_int_equal(user, USER);

    user = 0;
    shutdown(pair.client, SHUT_WR);
    assert_int_equal(peer_user(pair.server, &user), 0);
    assert_int_equal(user, USER);

    close(pair.client);
    assert_int_equal(peer_user(pair.server, &user), -ENOTCONN);
    close(pair.server);
}

static void an_ipv4_client_has_a_user_until_it_closes(void **state)
{
    (void)state;
    assert_user_until_closed(connect_pair("127.0.0.2:0", "127.0.0.2:0"));
}

static void so_has_an_ipv6_or_v4_mapped_one(void **state)
{
    (void)state;
    assert_user_until_closed(connect_pair("[::1]:0", "[::1]:0"));
    assert_user_until_closed(connect_pair("127.0.0.1:0", "[::ffff:127.0.0.1]:0"));
}

static void a_listener_on_the_port_of_a_vanished_client_is_not_taken_for_it(void **state)
{
    struct pair pair = connect_pair("127.0.0.1:0", "127.0.0.1:0");
    union address client;
    struct error error;
    uid_t user;

    (void)state;
    getsockname(pair.client, &client.any, &(socklen_t){sizeof client});
    /* In repair mode a socket closes without a word to its peer. */
    assert_int_equal(setsockopt(pair.client, IPPROTO_TCP, TCP_REPAIR, &(int){1}, sizeof(int)), 0);
    close(pair.client);

    int listener = address_listen(&client, &error);
    assert_true(listener >= 0);
    assert_int_equal(peer_user(pair.server, &user), -ENOTCONN);
    close(listener);
    close(pair.server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_ipv4_client_has_a_user_until_it_closes),
        cmocka_unit_test(so_has_an_ipv6_or_v4_mapped_one),
        cmocka_unit_test(a_listener_on_the_port_of_a_vanished_client_is_not_taken_for_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
