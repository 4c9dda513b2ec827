/* A function of the Dart VM, decoded, with where each register's value came from. */
#pragma once

#include "arch/x86/code.h"

/* The instruction that made a value, or one of these. Copies between registers are seen through. */
typedef const struct x86_instruction *dart_source;
#define DART_UNKNOWN ((dart_source)NULL)
extern const struct x86_instruction dart_arguments[2];
#define DART_ARGUMENT (&dart_arguments[0])
#define DART_SECOND_ARGUMENT (&dart_arguments[1])

/* The registers, and then the words just below rbp. Loads from those follow only arguments. */
#define DART_SPILLS 16
#define DART_PLACES (X86_NO_REGISTER + DART_SPILLS)

struct dart_function {
    x86_code code;
    dart_source (*sources)[DART_PLACES]; /* before each instruction */
};

/* Both give a function with no code if there is none. Release it with dart_function_free. */
struct dart_function dart_function_at(const struct elf_file *file, uint64_t address);
struct dart_function dart_function_named(const struct elf_file *file, const char *name);
void dart_function_free(struct dart_function *function);

#define DART_FUNCTION __attribute__((cleanup(dart_function_free))) struct dart_function

dart_source dart_source_of(const struct dart_function *function, const struct x86_instruction *at,
                           enum x86_register reg);

/* Of the word in the function's frame that the register points to. */
dart_source dart_source_behind(const struct dart_function *function,
                               const struct x86_instruction *at, enum x86_register reg);

/* If `at` loads a word from a field, or stores one in it: the source of the field's owner. */
dart_source dart_load_base(const struct dart_function *function, dart_source at);
dart_source dart_store_base(const struct dart_function *function, dart_source at);

/* Whether the value was read from the thread pointer + `offset`. */
bool dart_is_thread_local(dart_source source, int64_t offset);

/* Where a direct call, or a jump out of the function, leads; 0 for any other instruction. */
uint64_t dart_callee(const struct dart_function *function, const struct x86_instruction *at);
