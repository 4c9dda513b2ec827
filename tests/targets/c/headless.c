/* Runs a fiber in short slices on a second thread. The main thread exits at a line of input.
 * SIGUSR1 makes it fork. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include <fiberprof/probes.h>

static void *work(void *unused)
{
    for (;;) {
        FIBERPROF_RUN(1, "survivor");
        for (volatile int i = 0; i < 10000; i++)
            continue;
        FIBERPROF_STOP(1, 0);
    }
    return unused;
}

static void fork_once(int signal)
{
    if (fork() == 0)
        _exit(signal);
}

int main(void)
{
    pthread_t worker;

    if (pthread_create(&worker, NULL, work, NULL) != 0)
        return 1;
    signal(SIGUSR1, fork_once);
    puts("running");
    fflush(stdout);
    getchar();
    pthread_exit(NULL);
}
