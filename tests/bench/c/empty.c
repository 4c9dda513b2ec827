/*
 * The floor under exact mode: programs that do nothing, on the same sites and scheduler hooks.
 * It obeys "attach" and "detach" on standard input, and answers "done" to each.
 */
#include <bpf/bpf.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "capture/kernel/loader.h"
#include "runtimes/detect.h"

static const char *const tracepoints[] = {"sched_switch", "sched_wakeup"};

struct floor {
    struct runtime *runtime;
    struct probes probes;
    int hook_program, hooks[ARRAY_SIZE(tracepoints)];
};

static int load_empty_hook(void)
{
    const struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0},
                                    {.code = BPF_JMP | BPF_EXIT}};
    int program = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "empty_hook", "Dual MIT/GPL", code,
                                ARRAY_SIZE(code), NULL);

    if (program < 0)
        err(1, "cannot load an empty BPF program");
    return program;
}

static void attach(struct floor *floor)
{
    const struct runtime *runtime = floor->runtime;
    struct error error;

    if (probes_attach(&floor->probes, runtime->sites.items, runtime->sites.count, SITES_ALL,
                      &error) < 0)
        errx(1, "%s", error.message);
    for (size_t i = 0; i < ARRAY_SIZE(tracepoints); i++) {
        floor->hooks[i] = bpf_raw_tracepoint_open(tracepoints[i], floor->hook_program);
        if (floor->hooks[i] < 0)
            err(1, "cannot hook %s", tracepoints[i]);
    }
}

static void detach(struct floor *floor)
{
    for (size_t i = 0; i < ARRAY_SIZE(tracepoints); i++)
        close(floor->hooks[i]);
    probes_release(&floor->probes);
}

int main(int argc, char **argv)
{
    struct floor floor = {0};
    struct error error;

    if (argc != 2)
        errx(2, "usage: empty PID");
    struct process *process = process_open((pid_t)strtol(argv[1], NULL, 10), &error);
    if (!process || runtime_open(process, &(struct runtime_options){0}, &floor.runtime, &error) < 0)
        errx(1, "%s", error.message);
    if (!floor.runtime)
        errx(1, "process %d has no supported runtime", process->pid);
    struct loader *loader =
        loader_open(&(struct objects_options){.targets = 1, .probes = true}, RUNTIME_NONE, &error);
    if (!loader)
        errx(1, "%s", error.message);
    floor.probes = loader_probes(loader, "empty_probe", process->pid);
    floor.hook_program = load_empty_hook();

    setvbuf(stdout, NULL, _IOLBF, 0);
    for (char line[64]; fgets(line, sizeof line, stdin); puts("done")) {
        if (strcmp(line, "attach\n") == 0)
            attach(&floor);
        else if (strcmp(line, "detach\n") == 0)
            detach(&floor);
        else
            errx(2, "the commands are attach and detach");
    }
    loader_close(loader);
    runtime_close(floor.runtime);
    process_close(process);
    return 0;
}
