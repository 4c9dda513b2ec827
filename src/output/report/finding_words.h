/* A finding in words, for all formats. */
#pragma once

#include "model/report/finding.h"

const char *finding_severity(bool is_critical);
extern const char *const finding_subject_words[];

/* What was found, with its numbers. Printable, and the caller's to free. */
char *finding_message(const struct finding *finding);
