/* Which methods, inlined or not, an address in compiled code belongs to. */
#pragma once

#include "runtimes/jvm/hotspot/code_cache.h"

#define SCOPES_MAX 32

struct scope {
    uint64_t method;
    int32_t bytecode_index; /* negative if unknown */
};

enum scope_match {
    SCOPE_OF_CALL,       /* the address must be one that a call returns to */
    SCOPE_OF_INSTRUCTION /* right only under -XX:+DebugNonSafepoints */
};

/* Fills `scopes`, the innermost first, and returns how many. 0 if nothing is recorded there. */
size_t hotspot_scopes_read(const struct hotspot *vm, const struct blob *blob, uint64_t address,
                           enum scope_match match, struct scope scopes[SCOPES_MAX]);

/* The Methods and Klasses that a compiled method refers to, as by inlining. Returns how many. */
size_t hotspot_metadata_read(const struct hotspot *vm, const struct blob *blob, uint64_t *out,
                             size_t capacity);
