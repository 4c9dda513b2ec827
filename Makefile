# Targets: all (the default), quick, test, e2e-sanitized, lint, bpf-sizes, fuzz, bench, install, uninstall, deb, static, clean.

VERSION := 0.1.0
BUILD ?= build
# Sources that are for one architecture are in a folder ARCH/, or are named ARCH_*.
ARCHES := x86
ARCH := x86
sources = $(sort $(shell find $1 -name '*.c' \
	$(patsubst %,! -path '*/%[/_]*',$(filter-out $(ARCH),$(ARCHES)))))
CLANG ?= clang
# Ubuntu's bpftool in PATH is a wrapper that works only with the running kernel's tools installed.
BPFTOOL ?= $(or $(lastword $(wildcard /usr/lib/linux-tools/*/bpftool)), \
	$(shell PATH="$$PATH:/usr/sbin" command -v bpftool),bpftool)

PACKAGES := libbpf libelf zlib capstone json-c libdw libprotobuf-c ncursesw libwebsockets
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2
CFLAGS ?= -O2 -g
# Generated and third-party headers are system headers: their warnings are not ours to mend.
SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE -DFIBERPROF_VERSION='"$(VERSION)"' $(WARNINGS) \
	-Isrc -I. -Iinclude -isystem $(BUILD)/generated \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES)))
LIBS := $(shell pkg-config --libs $(PACKAGES)) -liberty -pthread -lm

SOURCES := $(call sources,src)
LIBRARY_SOURCES := $(filter-out src/cli/main.c,$(SOURCES))
OBJECTS := $(SOURCES:%.c=$(BUILD)/obj/%.o) $(BUILD)/generated/pprof.pb-c.o
EMBEDDED := $(patsubst src/output/profile/%,$(BUILD)/generated/%.inc,$(wildcard src/output/profile/flame_graph/*))
GENERATED := $(BUILD)/generated/cpu_audit.skel.h $(EMBEDDED) $(BUILD)/generated/pprof.pb-c.h

.PHONY: all lint bench clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/fiberprof $(BUILD)/fiberprof-demo

# A file's bytes and a closing zero, for the initialiser of a char array.
$(BUILD)/generated/%.inc: src/output/profile/%
	@mkdir -p $(@D)
	{ od -An -v -td1 $< | sed 's/[0-9][0-9]*/&,/g'; echo 0; } > $@

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: src/output/profile/%.proto
	@mkdir -p $(@D)
	protoc-c -I$(<D) --c_out=$(@D) $<

$(BUILD)/generated/%.pb-c.o: $(BUILD)/generated/%.pb-c.c
	$(CC) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(BUILD)/obj/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c $< -o $@

$(BUILD)/fiberprof: $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/fiberprof-demo: $(call sources,demo) $(wildcard demo/*.h include/fiberprof/*.h)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(CFLAGS) -fno-omit-frame-pointer $(LDFLAGS) \
		$(filter %.c,$^) -pthread -o $@

include bpf/bpf.mk
include tests/tests.mk
include sdk/jvm/agent.mk
include scripts/lint.mk
include tests/bench/bench.mk
include tests/fuzz/fuzz.mk
include $(wildcard packaging/*.mk)

clean:
	$(RM) -r $(BUILD)

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
