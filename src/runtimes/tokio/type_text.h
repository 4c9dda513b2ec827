/* Reading demangled Rust names, in either scheme. Each result is the caller's to free, or NULL. */
#pragma once

#include <stdbool.h>

/* The future or closure in the name of one of a task's generic functions. */
char *tokio_text_future(const char *symbol);

/* A future's name without the boxes around it and the closures that the compiler made of it.
 * `is_block` tells whether it was one of maybe several in that function. */
char *tokio_text_function(const char *future, bool keeps_arguments, bool *is_block);

/* A source path from its crate's folder on. Points into `path`. */
const char *tokio_text_short_path(const char *path);

/* Whose source a file is, from the least telling to the most. */
enum tokio_origin {
    TOKIO_OF_RUNTIME, /* the standard library's, Tokio's, or of what Tokio uses */
    TOKIO_OF_DEPENDENCY,
    TOKIO_OF_PROGRAM,
};

enum tokio_origin tokio_text_origin(const char *path);
