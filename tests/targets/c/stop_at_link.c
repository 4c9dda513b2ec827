/* Preloaded into fiberprof: stops it as the system call that puts probes in STOP_AT_PID returns. */
#include <dlfcn.h>
#include <linux/bpf.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>

#define PID_IN_REQUEST 14 /* of 32-bit words */

long call_and_stop(long number, ...) __asm__("syscall");

long call_and_stop(long number, ...)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    const char *pid = getenv("STOP_AT_PID");
    va_list list;

    va_start(list, number);
    long first = va_arg(list, long), third, fourth, fifth, sixth;
    const int32_t *second = va_arg(list, const int32_t *);
    third = va_arg(list, long);
    fourth = va_arg(list, long);
    fifth = va_arg(list, long);
    sixth = va_arg(list, long);
    va_end(list);

    long result = real(number, first, second, third, fourth, fifth, sixth);
    if (number == SYS_bpf && (int)first == BPF_LINK_CREATE && result >= 0 && pid &&
        second[PID_IN_REQUEST] == strtol(pid, NULL, 10)) {
        unsetenv("STOP_AT_PID");
        raise(SIGSTOP);
    }
    return result;
}
