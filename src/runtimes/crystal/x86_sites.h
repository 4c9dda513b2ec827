/* Probes on a function's entry and on its own exits, which stand in for a return probe. */
#pragma once

#include "runtimes/crystal/x86_code.h"
#include "runtimes/runtime.h"

/* Each returns false if the kernel would refuse a site. It may have added others by then. */
bool crystal_probe_at(struct runtime *runtime, const struct crystal_code *code,
                      const struct x86_instruction *at, uint32_t cookie);

/* A site at which the first two arguments and the stack pointer are as the caller left them. */
bool crystal_probe_entry(struct runtime *runtime, struct crystal_code *code,
                         const x86_code *function, uint32_t cookie);

/* Keeps the arguments but not the stack pointer, so it can probe the function's calls instead. */
bool crystal_probe_arguments(struct runtime *runtime, struct crystal_code *code,
                             const x86_code *function, uint32_t cookie);

/* Sites with the stack pointer as at the entry. Tail jumps within the module are followed. */
bool crystal_probe_exits(struct runtime *runtime, struct crystal_code *code,
                         const x86_code *function, uint32_t cookie);

/* Does not keep the stack pointer, so it can use the emulated branches that lead to a return. */
bool crystal_probe_epilogues(struct runtime *runtime, struct crystal_code *code,
                             const x86_code *function, uint32_t cookie);

/* A site after the call, at which the result and the stack pointer are as the callee left them. */
bool crystal_probe_result(struct runtime *runtime, struct crystal_code *code,
                          struct crystal_reference call, uint32_t cookie);

/* Fiber.swapcontext by its bytes, for a build that does not export it; or 0. The layout's checks
 * prove it: Fiber#run must call it with a fiber's context. */
uint64_t crystal_find_switch(struct crystal_code *program);

/* LLVM drops an argument that every caller gives the same value, and the rest move up. */
bool crystal_reads_third_argument(const x86_code *function);
