/*
 * Unwinds and names the stack records of one program image. It has its own view of the process and
 * the runtime, so that it can take its time without holding up the thread that measures.
 */
#pragma once

#include "bpf/abi/stack.h"
#include "model/profile/profile.h"
#include "runtimes/runtime.h"

struct stack_names;

/* For the thread that measures. Only the first can be slow. */
struct stack_names *stack_names_open(const struct runtime *measured, struct runtime_options options,
                                     struct error *error);
void stack_names_see_new_code(struct stack_names *names);
void stack_names_retire(struct stack_names *names); /* the process no longer runs this image */
uint32_t stack_names_copy_bytes(const struct stack_names *names);

/* 0 if it has none, or its runtime's have no ids. */
uint64_t stack_names_fiber(const struct stack_names *names, const struct stack_record *record);

/* For the thread that consumes records. NULL for a record that has no fiber. */
const char *stack_names_group(struct stack_names *names, const struct stack_record *record);

/* Sets the sample's stack, which it puts in `locations`. */
void stack_names_locate(struct stack_names *names, const struct stack_record *record,
                        struct profile *profile, uint32_t locations[PROFILE_MAX_DEPTH],
                        struct profile_sample *sample);

void stack_names_close(struct stack_names *names);
