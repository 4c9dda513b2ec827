/*
 * Plain threads with a known load. It starts IDLE threads that only sleep, and prints "ready".
 * After a line of input it runs the load, prints its own counts, and waits for the input to end.
 *
 *   load_threads IDLE spin THREADS MS    threads that each use MS of CPU time, and exit
 *   load_threads IDLE park COUNT 0       the main thread sleeps briefly COUNT times
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define STACK_BYTES 65536

static long spin_ns, spun_ns;

static long thread_cpu_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void *spin(void *unused)
{
    prctl(PR_SET_NAME, "spin) \"\033[2J");
    while (thread_cpu_ns() < spin_ns) {
        for (volatile int i = 0; i < 10000; i++)
            ;
    }
    spun_ns += thread_cpu_ns();
    return unused;
}

static pthread_t start(void *(*body)(void *))
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (pthread_create(&thread, &attributes, body, NULL) != 0)
        abort();
    return thread;
}

int main(int argc, char **argv)
{
    struct rusage before, after;

    if (argc != 5)
        return 2;
    spin_ns = atol(argv[4]) * 1000000;
    for (int i = atoi(argv[1]); i > 0; i--)
        start(idle);
    setlinebuf(stdout);
    puts("ready");
    getchar();

    getrusage(RUSAGE_THREAD, &before);
    long main_ns = thread_cpu_ns();
    for (int i = atoi(argv[3]); i > 0; i--) {
        if (strcmp(argv[2], "spin") == 0)
            pthread_join(start(spin), NULL);
        else
            usleep(20);
    }
    getrusage(RUSAGE_THREAD, &after);
    printf("{\"spun_ns\":%ld,\"main_ns\":%ld,\"parks\":%ld}\n", spun_ns, thread_cpu_ns() - main_ns,
           after.ru_nvcsw - before.ru_nvcsw);
    while (getchar() != EOF)
        ;
    return 0;
}
