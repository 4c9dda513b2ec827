/* What findings mean for a Go program. */
#pragma once

#include "base/advice.h"

extern const struct advice go_advice;
