/* The processes below another, from /proc. */
#pragma once

#include <sys/types.h>

#include "base/memory.h"

typedef VEC(pid_t) pid_list;

/* Breadth first, and without our own process. The caller frees the items. */
pid_list descendants_of(pid_t root);
