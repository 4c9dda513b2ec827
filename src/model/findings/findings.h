/* Applies the rules for findings to a snapshot. docs/using/findings.md gives each rule. */
#pragma once

#include "model/report/snapshot.h"

/* Fills in the snapshot's findings, the critical ones first, and `quality.unjudged`. It reads
 * nothing but its arguments. */
void findings_evaluate(struct snapshot *snapshot, const struct thresholds *thresholds);
