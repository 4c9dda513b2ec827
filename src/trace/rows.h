/*
 * The numbering of operations and of --by rows, shared by the threads that count. A key gets a row
 * in all threads or in none, so a full table never leaves a row with part of its lines.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/intern.h"
#include "model/trace/stats.h"

#define ROWS_OPS_MAX 1024
#ifndef ROWS_KEYS_MAX /* the fuzzer has fewer */
#define ROWS_KEYS_MAX 200000
#endif
/* Each operation has its (other) row beyond the limit. */
#define ROWS_CAPACITY (ROWS_KEYS_MAX + ROWS_OPS_MAX)
#define ROWS_OTHER_OP 0
#define ROWS_NAME_MAX 128

struct row_key {
    uint64_t id;
    uint32_t variant; /* tells apart the fibers that had this id */
    uint16_t op;
    uint16_t subject; /* enum stats_subject */
};

struct rows {
    pthread_mutex_t lock;
    struct intern ops;
    _Atomic uint32_t *slots; /* open addressing; a row's number plus 1 */
    struct row_key *keys;
    char **names;
    _Atomic uint32_t count;
};

/* One thread's sums, by the numbers of operations and rows. */
struct row_sums {
    struct stats_sums ops[ROWS_OPS_MAX];
    struct stats_sums rows[ROWS_CAPACITY];
};

void rows_init(struct rows *rows);
void rows_release(struct rows *rows);

/* A space in the name counts as a dot. */
uint32_t rows_op(struct rows *rows, const char *name, size_t length);

/* `is_new` is set for the one caller that made the row, who may then call rows_name(). */
uint32_t rows_find(struct rows *rows, struct row_key key, bool *is_new);
void rows_name(struct rows *rows, uint32_t row, const char *name, size_t length);

void rows_merge(const struct rows *rows, struct row_sums *into, const struct row_sums *other);
void rows_collect(const struct rows *rows, const struct row_sums *sums, struct stats *stats);
