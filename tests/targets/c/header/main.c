/*
 * Fires every probe, and after each step prints the record that it finds through the beacon, whose
 * address in this file is the first line of standard input.
 */
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

#include "shared.h"

static unsigned long beacon;

static void show(void)
{
    const unsigned long *record;
    const char *name;
    char *thread;

    __asm__ __volatile__("movq %%fs:0, %0" : "=r"(thread) : : "memory");
    record = (const unsigned long *)(void *)(thread + *(const long *)beacon);
    name = record[0] ? (const char *)record[1] : "-";
    printf("%lu %s %lu %lu\n", record[0], name, record[2], record[3]);
}

int main(void)
{
    const Elf64_Phdr *own_headers = (const Elf64_Phdr *)getauxval(AT_PHDR);
    unsigned long fiber;
    char line[32];

    if (!fgets(line, sizeof line, stdin) || own_headers->p_type != PT_PHDR)
        return 1;
    beacon = getauxval(AT_PHDR) - own_headers->p_vaddr + strtoul(line, NULL, 0);

    FIBERPROF_SPAWN(1, 0, "shared");
    FIBERPROF_READY(1);
    FIBERPROF_STEAL(1, 99);
    FIBERPROF_WORKER(FIBERPROF_WORKER_SEARCHING, -1);
    FIBERPROF_GC(FIBERPROF_GC_MARK, 1);
    FIBERPROF_ALLOC(sizeof line);
    show();
    begin(1UL);
    show();
    for (fiber = 2; fiber <= 6; fiber++)
        FIBERPROF_NEST(fiber, "inner");
    show();
    for (fiber = 6; fiber >= 1; fiber--) {
        finish(fiber);
        show();
    }
    second_source_run(7);
    show();
    library_run(8);
    show();
    library_stop(8);
    show();
    return 0;
}
