/* The clock and memory. */
#pragma once

#include <err.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_S INT64_C(1000000000)
#define NEVER INT64_MAX

static inline int64_t now_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * NS_PER_S + time.tv_nsec;
}

static inline struct timespec timespec_of(int64_t ns)
{
    return (struct timespec){.tv_sec = ns / NS_PER_S, .tv_nsec = ns % NS_PER_S};
}

static inline void *must(void *memory)
{
    if (!memory)
        errx(EXIT_FAILURE, "out of memory");
    return memory;
}
