/* Whether a file was built by Go, and by which release. */
#pragma once

#include "runtimes/go/image.h"
#include "target/proc/modules.h"

struct go_version {
    char text[32]; /* "1.26.3" */
    int minor;     /* 26 */
};

bool go_build_info_present(const struct elf_file *elf);
bool go_build_info_is_plugin(const struct elf_file *elf);

/* False if the release is not recorded in the form that Go has used since 1.18. */
bool go_build_info_version(const struct elf_file *elf, struct go_version *version);

/* Takes runtime.Version() apart: "go1.26.3", "go1.22.1 X:boringcrypto", "devel go1.25-8a1f ...". */
bool go_version_parse(const char *text, struct go_version *version);

/* Whether it is a part of Go's toolchain, such as `go` or the compiler. */
bool go_is_build_tool(const struct module *executable);
