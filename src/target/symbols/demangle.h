/* C++ and Rust names as people wrote them, without parameters or hashes. */
#pragma once

#include <stddef.h>

/* Writes the name to `out`, cut to fit; unchanged if it is not mangled. */
void demangle(const char *name, char *out, size_t size);
