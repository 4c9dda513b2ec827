/* Errors that reach the user: one line of text and the exit code that goes with it. */
#pragma once

#include <stdbool.h>

/* The values are the program's exit codes. */
enum status {
    STATUS_OK = 0,
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_NO_PROCESS = 3,
    STATUS_HOST = 4, /* a missing privilege or kernel feature */
    STATUS_NO_RUNTIME = 5,
    STATUS_FINDINGS = 6,
    STATUS_UNJUDGED = 7,
};

struct error {
    enum status status;
    bool is_absence;   /* with STATUS_NO_RUNTIME: no runtime was found, rather than one refused */
    char message[512]; /* what failed, why, and what to do */
};

void error_set(struct error *error, enum status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Fills `error` and yields -1, for `return fail(...)`. */
#define fail(error, status, ...) (error_set(error, status, __VA_ARGS__), -1)

/* Prints "fiberprof: ..." on standard error, as one line with no control characters. */
void notice(const char *format, ...) __attribute__((format(printf, 1, 2)));
