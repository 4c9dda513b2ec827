/* What to do about each kind of finding in cats-effect, with or without the agent. */
#pragma once

#include "base/advice.h"

extern const struct advice cats_advice;
