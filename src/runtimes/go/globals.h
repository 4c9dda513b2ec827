/* The runtime's variables, found through the code that uses them. */
#pragma once

#include "base/error.h"
#include "bpf/abi/phase.h"
#include "bpf/abi/runtimes/go.h"
#include "runtimes/go/moduledata.h"

#define GO_WAIT_REASON_MAX 64

/* The runtime's word for each wait reason; "" where it has none. */
typedef char go_wait_reasons[GO_WAIT_REASONS][GO_WAIT_REASON_MAX];

/* Fills allgs, the tls_ members and wait_phase, and checks enum go_status for Go 1.`minor`.
 * `reasons` comes zeroed. */
int go_globals_find(const struct go_moduledata *module, int minor, uint64_t bias,
                    struct go_config *config, go_wait_reasons reasons, struct error *error);

/* The phase of a goroutine that waits for `reason`, in the runtime's words. */
enum phase go_wait_phase(const char *reason);
