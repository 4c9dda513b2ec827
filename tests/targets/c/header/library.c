#include "shared.h"

void library_run(unsigned long fiber)
{
    FIBERPROF_RUN(fiber, "library");
}

void library_stop(unsigned long fiber)
{
    FIBERPROF_STOP(fiber, FIBERPROF_STOP_YIELD);
}
