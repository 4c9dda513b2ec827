/* What findings say about virtual threads. */
#pragma once

#include "base/advice.h"

extern const struct advice jvm_advice;
