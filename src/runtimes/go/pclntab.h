/* Go's table of functions, lines and inlined calls, which even a stripped executable keeps. */
#pragma once

#include "runtimes/go/moduledata.h"

/* Enough to tell the runtime's own functions from any other. */
#define GO_SHORT_NAME_MAX 64

struct go_name {
    char text[GO_SHORT_NAME_MAX];
};

/* internal/abi.FuncFlag */
enum {
    GO_FUNCTION_IS_OUTERMOST = 1 << 0,
    GO_FUNCTION_WRITES_SP = 1 << 1,
};

/* Names are given as the address of a C string in the image. */
struct go_function {
    uint64_t entry, end;
    uint64_t name;
    uint32_t unit;                   /* the same for all functions compiled with one package */
    uint32_t file_table, line_table; /* offsets among the pc tables, 0 if absent */
    uint32_t sp_table;
    uint8_t flags;
    uint32_t pcdata_count, funcdata_count;
    uint64_t pcdata; /* the funcdata follow */
};

struct go_frame {
    uint64_t function;
    uint64_t file; /* 0 if unknown */
    int line;
};

struct go_inlined_call {
    uint64_t callee;
    uint64_t caller_pc; /* an instruction that counts as the place of the call */
};

bool go_pclntab_function(const struct go_moduledata *module, uint32_t index,
                         struct go_function *function);
bool go_pclntab_function_at(const struct go_moduledata *module, uint64_t pc,
                            struct go_function *function);

/* The name at `address`, cut to fit; "" if it cannot be read. */
struct go_name go_pclntab_name(const struct go_moduledata *module, uint64_t address);

/* Whether the name starts with one of `prefixes`, a list that ends with NULL. */
bool go_name_starts(struct go_name name, const char *const *prefixes);

/* Whether any function's name has that part. */
bool go_pclntab_has_name(const struct go_moduledata *module, const char *part);

/* Searches from the start, where the runtime's functions are. */
bool go_pclntab_function_named(const struct go_moduledata *module, const char *name,
                               struct go_function *function);

/* The function that a wrapper made for a `go` or `defer` statement calls. */
bool go_pclntab_wrapped(const struct go_moduledata *module, const struct go_function *wrapper,
                        struct go_function *wrapped);

/* Whether `pc` is in such a wrapper's own code, and not in a function that was inlined into it. */
bool go_pclntab_is_in_wrapper(const struct go_moduledata *module,
                              const struct go_function *function, uint64_t pc);

/* Fills up to `capacity` frames, the innermost first, and returns how many. */
size_t go_pclntab_frames(const struct go_moduledata *module, const struct go_function *function,
                         uint64_t pc, struct go_frame *frames, size_t capacity);

uint32_t go_pclntab_inlined_count(const struct go_moduledata *module,
                                  const struct go_function *function);
bool go_pclntab_inlined_call(const struct go_moduledata *module, const struct go_function *function,
                             uint32_t index, struct go_inlined_call *call);

/* Whether `pc` is part of the inlined call of that index, or of one inlined into that. */
bool go_pclntab_is_within(const struct go_moduledata *module, const struct go_function *function,
                          uint64_t pc, uint32_t index);

/* How far the stack pointer is below the return address at `pc`; UINT32_MAX if unknown. */
uint32_t go_pclntab_frame_bytes(const struct go_moduledata *module,
                                const struct go_function *function, uint64_t pc);

/* Whether the first functions' inlined calls and wrappers make sense with this `funcdata`. */
bool go_pclntab_funcdata_agrees(const struct go_moduledata *module);
