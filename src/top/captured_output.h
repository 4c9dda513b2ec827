/* Output that would spoil the screen, kept in a nameless file until the screen is gone. Unlike a
 * pipe, a file never stalls or kills its writer, whatever becomes of us. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/* Returns the file, or -1. */
int captured_open(struct error *error);

/* Points `stream` at `fd` if it is a terminal. Returns what captured_undivert() needs. */
int captured_divert(int stream, int fd);
void captured_undivert(int stream, int saved);

/* Frees all but the end, which is what captured_replay() writes. */
void captured_trim(int fd);
void captured_replay(int fd, int to);

/* The last line, if the file has grown beyond `*seen`. */
bool captured_new_line(int fd, off_t *seen, char *out, size_t size);
