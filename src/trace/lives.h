/* Tells apart the fibers that had the same id, from a trace's lines in their order. */
#pragma once

#include "base/intern.h"

/* A zeroed one is empty. */
struct lives {
    struct intern ids;
    VEC(struct life) latest; /* of each id */
};

/* Takes in a line about `id`, and returns a number that differs for each fiber with that id, and
 * for each of its names. `name` is the line's, as it is spelled there, or NULL. */
uint32_t lives_follow(struct lives *lives, uint64_t id, const char *operation, bool is_exit,
                      const char *name, size_t name_length);

void lives_release(struct lives *lives);
