/* A finding in words, for all formats. */
#pragma once

#include "model/report/finding.h"

const char *finding_severity(const struct finding *finding);
const char *finding_subject_type(const struct finding *finding);

/* What was found, with its numbers. Printable, and the caller's to free. */
char *finding_message(const struct finding *finding);
