/* Numbers that stand for places in Java code. Unlike an address, one never changes its meaning. */
#pragma once

#include "runtimes/jvm/hotspot/scopes.h"
#include "runtimes/runtime.h"

struct places;

struct places *places_open(const struct hotspot *vm);
void places_close(struct places *places);

/* Call it before each stack. */
void places_refresh(struct places *places);

/* All of these return 0 if there is no such place, or no room for another. */

/* A name in brackets, for what is no Java method. */
uint64_t places_of_stub(struct places *places, const char *name);

/* Where a call in a compiled or native method returns to. */
uint64_t places_of_call(struct places *places, const struct blob *blob, uint64_t address);

/* Any instruction of a compiled method: with its line and inlined calls only if those are sure. */
uint64_t places_of_instruction(struct places *places, const struct blob *blob, uint64_t address);

/* `bytecode` is the address of one within the method, which may be an earlier one unless
 * `is_exact`. */
uint64_t places_of_interpreted(struct places *places, uint64_t method, uint64_t bytecode,
                               bool is_exact);

/* As an adapter's locate(). */
size_t places_locate(const struct places *places, uint64_t place, struct code_location *frames,
                     size_t capacity);
