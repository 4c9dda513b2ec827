/* A fiber that fires probes both before and after it moves to another thread. */
#include <fiberprof/probes.h>
#include <pthread.h>
#include <stdio.h>
#include <ucontext.h>

extern __thread unsigned long fiberprof_record_v1[4];

static ucontext_t fiber, worker;

static void fiber_main(void)
{
    for (;;) {
        FIBERPROF_RUN(1, "moving");
        FIBERPROF_STOP(1, FIBERPROF_STOP_YIELD);
        swapcontext(&fiber, &worker);
    }
}

/* Prints the slices in this thread's record. */
static void *run_once(void *unused)
{
    swapcontext(&worker, &fiber);
    printf("%lu\n", fiberprof_record_v1[2]);
    return unused;
}

int main(void)
{
    static char stack[1 << 16];
    pthread_t thread;

    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&fiber, fiber_main, 0);
    run_once(NULL);
    pthread_create(&thread, NULL, run_once, NULL);
    return pthread_join(thread, NULL);
}
