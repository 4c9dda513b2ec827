/*
 * A process that nobody profiles. It answers each command with one number.
 *
 *   spin S   reads the clock for S seconds: the percentage of that time lost to interrupts
 *   pipe S   passes a byte to and fro: ns per context switch, in the lower quartile of the batches
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"

/* A shorter gap is the loop itself. A longer one is another thread's turn, or the hypervisor's. */
#define INTERRUPT_MIN_NS 400
#define INTERRUPT_MAX_NS 50000

#define ROUND_TRIPS 200
#define BATCHES_MAX 65536

static double spin(int64_t duration_ns)
{
    int64_t last_ns = now_ns(), end_ns = last_ns + duration_ns, lost_ns = 0, seen_ns = 0;

    while (last_ns < end_ns) {
        int64_t gap_ns = now_ns() - last_ns;

        last_ns += gap_ns;
        if (gap_ns > INTERRUPT_MAX_NS)
            continue;
        seen_ns += gap_ns;
        lost_ns += gap_ns >= INTERRUPT_MIN_NS ? gap_ns : 0;
    }
    return 100 * (double)lost_ns / (double)seen_ns;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double ping(int out, int in, int64_t duration_ns)
{
    static double switch_ns[BATCHES_MAX];
    size_t count = 0;
    char ball = 0;

    for (int64_t end_ns = now_ns() + duration_ns; now_ns() < end_ns && count < BATCHES_MAX;) {
        int64_t start_ns = now_ns();

        for (int i = 0; i < ROUND_TRIPS; i++) {
            if (write(out, &ball, 1) != 1 || read(in, &ball, 1) != 1)
                errx(1, "the other process has gone");
        }
        switch_ns[count++] = (double)(now_ns() - start_ns) / (2 * ROUND_TRIPS);
    }
    qsort(switch_ns, count, sizeof *switch_ns, compare_times);
    return switch_ns[count / 4];
}

int main(void)
{
    int there[2], back[2];
    pid_t partner = pipe(there) < 0 || pipe(back) < 0 ? -1 : fork();

    if (partner < 0)
        err(1, "cannot start the other process");
    close(partner ? back[1] : there[1]);
    if (!partner) {
        for (char ball; read(there[0], &ball, 1) == 1 && write(back[1], &ball, 1) == 1;)
            continue;
        return 0;
    }

    setvbuf(stdout, NULL, _IOLBF, 0);
    for (char line[64] = ""; fgets(line, sizeof line, stdin);) {
        int64_t duration_ns = (int64_t)(strtod(line + 4, NULL) * NS_PER_S);

        if (strncmp(line, "spin ", 5) == 0)
            printf("%f\n", spin(duration_ns));
        else if (strncmp(line, "pipe ", 5) == 0)
            printf("%f\n", ping(there[1], back[0], duration_ns));
        else
            errx(2, "the commands are spin S and pipe S");
    }
    return 0;
}
