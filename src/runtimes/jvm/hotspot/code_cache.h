/*
 * The pieces ("blobs") of HotSpot's code cache. Compiled code is freed and its place reused, so a
 * blob is given for a moment in the past only if it is certain to have been there then.
 */
#pragma once

#include "runtimes/jvm/hotspot/vm.h"

struct code_range {
    uint64_t start, end;
};

enum blob_kind {
    BLOB_STUB,
    BLOB_METHOD,
    BLOB_NATIVE_METHOD, /* the wrapper of a native method, or an intrinsic */
};

struct blob {
    uint64_t start, end;
    uint64_t name_address;
    char name[64]; /* untrusted */
    enum blob_kind kind;
    uint64_t code;
    uint64_t frame_bytes; /* with the return address; 0 if it has no frame of a fixed size */
    uint64_t frame_ready; /* the end of its prologue; 0 if unknown */

    /* Of a method. */
    uint64_t method;
    uint64_t entry; /* where its prologue starts */
    uint32_t compile_id;
    uint32_t code_bytes; /* of its instructions and stubs */
    bool is_optimized;   /* by C2 or Graal */
    bool is_discarded;   /* "not entrant": no new call gets to it */

    int64_t since_ns, until_ns; /* when it was certainly there */
};

struct code_cache;

/* `unloadings` is the address of a number that changes before code that now runs is freed, or 0 to
 * count collections instead. NULL if this JVM's tables lack what is needed. Release it with free().
 */
struct code_cache *code_cache_open(const struct hotspot *vm, uint64_t unloadings);

struct code_range code_cache_bounds(const struct code_cache *cache);

/* Call it before looking up the addresses of each moment, in order. */
void code_cache_move_to(struct code_cache *cache, int64_t time_ns);

/* False if no blob holds the address, or it may have been another at that moment. */
bool code_cache_find(struct code_cache *cache, uint64_t address, struct blob *blob);

/* Visits the blobs of each heap in order, until `visit` returns false for that heap. The JVM runs
 * on, so it may miss some of the latest. */
void code_cache_each_blob(const struct code_cache *cache,
                          bool (*visit)(const struct blob *blob, void *context), void *context);
