/* The user at the other end of a TCP connection on loopback. */
#pragma once

#include <sys/types.h>

/* The owner of the client's socket, by sock_diag(7). Returns 0 or a negative errno: -ENOTCONN if
 * no process holds that socket any more. */
int peer_user(int fd, uid_t *user);
