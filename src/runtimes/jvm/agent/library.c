#include "runtimes/jvm/agent/library.h"

/* sdk/jvm/agent.mk makes the files, and tells the assembler where they are. */
#define EMBED(name, file)                                                                          \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" file "\"\n" #name "_end:\n.popsection"); \
    extern const char name[] __attribute__((visibility("hidden"))),                                \
        name##_end[] __attribute__((visibility("hidden")))

EMBED(agent_with_tls, "agent.so");
EMBED(agent_without_tls, "agent-no-tls.so");

struct agent_library agent_library(bool has_tls)
{
    const char *start = has_tls ? agent_with_tls : agent_without_tls;
    const char *end = has_tls ? agent_with_tls_end : agent_without_tls_end;

    return (struct agent_library){start, (size_t)end - (size_t)start};
}
