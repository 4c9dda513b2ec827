/*
 * A HotSpot JVM, read from outside through the tables that libjvm.so exports for debuggers
 * (gHotSpotVMStructs and its kin). Nothing here stops, signals or changes it, so any read may meet
 * memory that is changing, and every function may fail.
 */
#pragma once

#include "target/proc/process.h"

#define HOTSPOT_OLDEST 17

struct hotspot;

/* libjvm.so, in whatever namespace the process lives; NULL if it has not loaded one. Quick. */
const struct module *hotspot_module(const struct process *process);

/*
 * 0 with *out NULL: no HotSpot JVM, or one that is still starting, which `error` then says.
 * -1: one that cannot be read. A JVM that opens has booted: its heap, flags and system classes are
 * in place, and so is its thread for signals, unless it runs with -Xrs (ReduceSignalUsage).
 * `process` must outlive the result.
 */
int hotspot_open(const struct process *process, struct hotspot **out, struct error *error);
void hotspot_close(struct hotspot *vm);

int hotspot_major(const struct hotspot *vm);           /* 21 */
const char *hotspot_version(const struct hotspot *vm); /* "21.0.10" */

#define HOTSPOT_NEWEST_KNOWN "25"
bool hotspot_is_untried(const struct hotspot *vm);

/* Fails with the words for a JVM in which `lacking` was not found. */
int hotspot_refuse(const struct hotspot *vm, const struct process *process, const char *lacking,
                   struct error *error);

/* A boolean -XX flag. False also if this JVM has no such flag; hotspot_flag_address() tells. */
bool hotspot_flag(const struct hotspot *vm, const char *name);

/* Where the value of a flag of any type is, or 0. */
uint64_t hotspot_flag_address(const struct hotspot *vm, const char *name);

/* The tables. Members are named like "JavaThread::_vthread", under the type that HotSpot lists. */
int64_t hotspot_offset(const struct hotspot *vm, const char *member);   /* -1 if not listed */
uint64_t hotspot_address(const struct hotspot *vm, const char *member); /* of a static one; or 0 */
int64_t hotspot_size(const struct hotspot *vm, const char *type);       /* -1 if not listed */
bool hotspot_constant(const struct hotspot *vm, const char *name, int64_t *value);

/* False unless all `size` bytes were read. */
bool hotspot_read(const struct hotspot *vm, uint64_t address, void *out, size_t size);

/* The pointer at `address`; 0 if it cannot be read. */
uint64_t hotspot_pointer(const struct hotspot *vm, uint64_t address);

/* The pointer in a member of the C++ object at `base`; 0 if `base` is 0 or anything fails. */
uint64_t hotspot_follow(const struct hotspot *vm, uint64_t base, const char *member);

/* Copies the first `size` bytes of a member. With `base` 0, of a static member. */
bool hotspot_member(const struct hotspot *vm, uint64_t base, const char *member, void *out,
                    size_t size);

/* The text of a Symbol, cut to fit. Untrusted. */
bool hotspot_symbol(const struct hotspot *vm, uint64_t symbol, char *out, size_t size);
