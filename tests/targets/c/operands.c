/* Probes with operands written out, in forms that compilers choose only now and then. */
#include <sys/sdt.h>

#define PROBE(name, operands, ...) \
    __asm__ __volatile__(STAP_PROBE_ASM(fiberprof, name, operands) : : __VA_ARGS__ : "memory")

__attribute__((visibility("hidden"))) long fiber_table[] = {101, 102, 103, 104};

long odd_slices(long unused);

/* One slice each of the fibers 101 to 107 and 2^64 - 1. */
long odd_slices(long unused)
{
    const long *end = fiber_table + 4;

    (void)unused;
#ifdef FAULT
    PROBE(run, FAULT, "a"(0L));
#endif
    /* clang-format off */
    PROBE(run, 8@fiber_table(%%rip) 8@$0, "a"(0L));
    PROBE(run, 8@fiber_table+8(%%rip) 8@$0, "a"(0L));
    PROBE(run, 8@(%%rax,%%rbx,8) 8@$0, "a"(fiber_table), "b"(2L));
    PROBE(run, -4@-8(%%rdx) 8@$0, "d"(end));
    PROBE(run, 1@%%ch 8@$0, "c"(0x7700ffL | 105 << 8));
    PROBE(run, 2@%%si 8@$0, "S"(0x770000L | 106));
    PROBE(run, 4@%%edi 8@$0, "D"(0x7700000000L | 107));
    PROBE(run, -1@%%al 8@$0, "a"(0xffL));
#ifndef NO_STOP
    PROBE(stop, 8@$-1 -4@$2, "a"(0L));
#endif
    /* clang-format on */
    return 0;
}
