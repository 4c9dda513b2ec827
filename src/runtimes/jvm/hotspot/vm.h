/*
 * A HotSpot JVM, read from outside through the tables that libjvm.so exports for debuggers
 * (gHotSpotVMStructs and its kin). Nothing here stops, signals or changes it, so any read may meet
 * memory that is changing, and every function may fail.
 */
#pragma once

#include "bpf/abi/runtimes/jvm.h"
#include "runtimes/jvm/hotspot/gc_stats.h"
#include "runtimes/jvm/hotspot/tables.h"
#include "target/proc/process.h"

/* open.h makes one. */
struct hotspot {
    struct hotspot_memory memory;
    struct hotspot_tables tables;
    int major;        /* 21 */
    char version[32]; /* "21.0.10" */
    struct jvm_heap heap;
    struct hotspot_gc_stats gc_stats;
    struct {
        int64_t value, coder;
    } string; /* the offsets of java.lang.String's fields */
};

/* libjvm.so, in whatever namespace the process lives; NULL if it has not loaded one. Quick. */
const struct module *hotspot_module(const struct process *process);

/* The address in the process of an ELF symbol of libjvm.so, or 0. */
uint64_t hotspot_elf_symbol(const struct process *process, const char *name);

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
