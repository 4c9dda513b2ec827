# Targets: all (the default), test, lint, bench, install, clean.

VERSION := 0.1.0
BUILD ?= build
PREFIX ?= /usr/local
CLANG ?= clang
# Ubuntu's bpftool in PATH is a wrapper that works only with the running kernel's tools installed.
BPFTOOL ?= $(or $(lastword $(wildcard /usr/lib/linux-tools/*/bpftool)), \
	$(shell PATH="$$PATH:/usr/sbin" command -v bpftool),bpftool)
PYTEST ?= pytest

PACKAGES := libbpf libelf zlib capstone json-c libdw libprotobuf-c
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
CFLAGS ?= -O2 -g
# Generated and third-party headers are system headers: their warnings are not ours to mend.
SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE -DFIBERPROF_VERSION='"$(VERSION)"' $(WARNINGS) \
	-Isrc -I. -Iinclude -isystem $(BUILD)/generated \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES)))
LIBS := $(shell pkg-config --libs $(PACKAGES)) -liberty -pthread -lm
BPF_FLAGS := -target bpf -mcpu=v3 -std=gnu11 -O2 -g -D__TARGET_ARCH_x86 -Wall -Wextra -Werror \
	-Wno-unused-parameter -I. -idirafter /usr/include/$(shell $(CC) -print-multiarch)

SOURCES := $(sort $(shell find src -name '*.c'))
LIBRARY_SOURCES := $(filter-out src/cli/main.c,$(SOURCES))
SKELETONS := $(patsubst bpf/%.bpf.c,$(BUILD)/generated/%.skel.h,$(wildcard bpf/*.bpf.c))
EMBEDDED := $(patsubst src/output/%,$(BUILD)/generated/%.inc,$(wildcard src/output/flame_graph/*))
GENERATED := $(SKELETONS) $(EMBEDDED) $(BUILD)/generated/pprof.pb-c.h
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))

.PHONY: all test unit e2e lint bench install clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/fiberprof $(BUILD)/fiberprof-demo

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MMD -MP -MT $@ -MF $(@:.o=.d) -c $< -o $@.full
	$(BPFTOOL) gen object $@ $@.full

$(BUILD)/generated/%.skel.h: $(BUILD)/bpf/%.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name $*_bpf > $@

# A file's bytes and a closing zero, for the initialiser of a char array.
$(BUILD)/generated/%.inc: src/output/%
	@mkdir -p $(@D)
	{ od -An -v -td1 $< | sed 's/[0-9][0-9]*/&,/g'; echo 0; } > $@

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: src/output/%.proto
	@mkdir -p $(@D)
	protoc-c -I$(<D) --c_out=$(@D) $<

$(BUILD)/generated/%.pb-c.o: $(BUILD)/generated/%.pb-c.c
	$(CC) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(BUILD)/obj/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c $< -o $@

$(BUILD)/fiberprof: $(SOURCES:%.c=$(BUILD)/obj/%.o) $(BUILD)/generated/pprof.pb-c.o
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/fiberprof-demo: $(wildcard demo/*.[ch] include/fiberprof/*.h)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(CFLAGS) -fno-omit-frame-pointer $(LDFLAGS) \
		$(filter %.c,$^) -pthread -o $@

$(BUILD)/sanitized/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) -O1 -g $(SANITIZERS) -MD -MP -c $< -o $@

$(BUILD)/sanitized/libfiberprof.a: $(LIBRARY_SOURCES:%.c=$(BUILD)/sanitized/%.o) \
		$(BUILD)/generated/pprof.pb-c.o
	$(RM) $@
	$(AR) rcs $@ $^

$(BUILD)/tests/unit/%: $(BUILD)/sanitized/tests/unit/%.o \
		$(UNIT_SUPPORT:%.c=$(BUILD)/sanitized/%.o) $(BUILD)/sanitized/libfiberprof.a
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) $^ $(LIBS) -lcmocka -o $@

include tests/unit/chain/chain.mk

unit: $(UNIT_TESTS)
	@set -e; for test in $^; do echo "$$test"; "$$test"; done

e2e: all
	FIBERPROF_BUILD=$(abspath $(BUILD)) $(PYTEST) tests/e2e

test: unit e2e

include scripts/lint.mk
include tests/bench/bench.mk

install: all
	install -D -m 755 $(BUILD)/fiberprof $(DESTDIR)$(PREFIX)/bin/fiberprof
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include/fiberprof include/fiberprof/*.h

clean:
	$(RM) -r $(BUILD)

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
