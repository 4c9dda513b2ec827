/* What the sources of the header's test program share. They compile as C and as C++. */
#include <fiberprof/probes.h>

#ifdef __cplusplus
extern "C" {
#endif
void second_source_run(unsigned long fiber);
void library_run(unsigned long fiber);
void library_stop(unsigned long fiber);
#ifdef __cplusplus
}

/* Each source has a copy of these, and the linker keeps one. */
__attribute__((noinline)) inline void finish(unsigned long fiber)
{
    FIBERPROF_STOP(fiber, FIBERPROF_STOP_EXIT);
}

template <typename Fiber> __attribute__((noinline)) void begin(Fiber fiber)
{
    FIBERPROF_RUN(fiber, "shared");
}
#else
#define finish(fiber) FIBERPROF_STOP(fiber, FIBERPROF_STOP_EXIT)
#define begin(fiber) FIBERPROF_RUN(fiber, "shared")
#endif
