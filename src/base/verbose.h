/* The lines of -v, on standard error, each with the time since verbose_begin. */
#pragma once

#include <stdbool.h>

void verbose_begin(void);
bool verbose_is_on(void);

/* As notice(), once verbose_begin has been called. */
void verbose(const char *format, ...) __attribute__((format(printf, 1, 2)));
