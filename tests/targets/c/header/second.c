#include "shared.h"

void second_source_run(unsigned long fiber)
{
    begin(fiber);
    finish(fiber);
    begin(fiber);
}
