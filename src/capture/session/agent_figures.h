/* A report as the agent takes it in, for its MXBean (Figures.java). */
#pragma once

#include "model/report/snapshot.h"

/* The caller's to free. */
char *agent_figures(const struct snapshot *snapshot);
