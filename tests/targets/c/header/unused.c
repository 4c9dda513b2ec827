/* A probe in a function that --gc-sections may discard. */
#include <fiberprof/probes.h>

void never_called(unsigned long fiber);

void never_called(unsigned long fiber)
{
    FIBERPROF_RUN(fiber, "unused");
}
