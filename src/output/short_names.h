/* Shortens the names of one table so that no two of them look the same. */
#pragma once

#include "base/intern.h"
#include "model/report/snapshot.h"

/* Zeroed, it is empty. */
struct short_names {
    struct intern whole;
    VEC(struct short_width) widths; /* those asked for so far */
};

/* Returns the number of an untrusted name. NULL is "(unnamed)". Add all before fitting any. */
uint32_t short_names_add(struct short_names *names, const char *name);

/* A set of the snapshot's groups and the subjects of its findings. */
struct short_names short_names_of(const struct snapshot *snapshot);

/* As width_fit(), but it keeps what tells `name` from the others. It lasts as long as the set. */
const char *short_names_fit(struct short_names *names, const char *name, int columns);

void short_names_release(struct short_names *names);
