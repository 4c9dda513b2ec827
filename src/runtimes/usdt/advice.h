/* What findings mean for a runtime that we know only by its probes. */
#pragma once

#include "base/advice.h"

extern const struct advice usdt_advice;
