# make fuzz, make fuzz-brief: libFuzzer on our parsers. See docs/contributing/testing.md.

FUZZ_SECONDS ?= 600
FUZZ_CC ?= $(CLANG)
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SOURCES := $(filter-out %/agent/library.c,$(filter src/base/% src/arch/% src/target/% \
	src/runtimes/% src/model/profile/% src/model/trace/% src/trace/% src/output/profile/% \
	src/output/stats/% src/output/convert/%,$(SOURCES))) $(wildcard src/output/*.c) \
	src/output/report/table_layout.c src/serve/message.c src/serve/request.c
FUZZ_FLAGS := -O1 -gline-tables-only $(SANITIZERS) -fsanitize=fuzzer-no-link
# Only a static libelf has its reads wrapped too.
FUZZ_LIBS := $(patsubst -ldw,-l:libdw.a,$(filter-out -lelf,$(LIBS))) -l:libelf.a -lz

.PHONY: fuzzers fuzz fuzz-brief

# patches.c aims by the loads. Tracing comparisons would double the time of a scan.
$(BUILD)/fuzz/src/arch/%.o $(BUILD)/fuzz/src/runtimes/%.o $(BUILD)/fuzz/src/target/%.o: \
	FUZZ_COVERAGE := -fsanitize-coverage=trace-loads -fno-sanitize-coverage=trace-cmp

$(filter-out %_adapter,$(FUZZERS)): $(BUILD)/fuzz/tests/fuzz/no_patches.o
$(BUILD)/fuzz/fuzz_adapter: $(BUILD)/fuzz/tests/fuzz/patches.o
$(BUILD)/fuzz/fuzz_adapter: FUZZ_WRAPPED := pread close poll usleep

# A short input can fill a small table, and ASan is slow to allocate a large one.
$(BUILD)/fuzz/src/trace/%.o: FUZZ_FLAGS += -DROWS_KEYS_MAX=16

# The harnesses' own branches are no coverage.
$(BUILD)/fuzz/tests/%.o: FUZZ_FLAGS := -O1 -gline-tables-only $(SANITIZERS)

$(BUILD)/fuzz/%.o: %.c | $(EMBEDDED) $(BUILD)/generated/pprof.pb-c.h
	@mkdir -p $(@D)
	$(FUZZ_CC) $(SOURCE_FLAGS) $(FUZZ_FLAGS) $(FUZZ_COVERAGE) -MMD -MP -c $< -o $@

$(BUILD)/fuzz/parsers.a: $(FUZZ_SOURCES:%.c=$(BUILD)/fuzz/%.o) $(BUILD)/generated/pprof.pb-c.o \
		tests/fuzz/fuzz.mk
	$(RM) $@
	$(AR) rcs $@ $(filter %.o,$^)

$(FUZZERS): $(BUILD)/fuzz/%: $(BUILD)/fuzz/tests/fuzz/%.o $(BUILD)/fuzz/parsers.a
	$(FUZZ_CC) $(SANITIZERS) -fsanitize=fuzzer $(filter %.o,$^) $(filter %.a,$^) \
		$(FUZZ_WRAPPED:%=-Wl,--wrap=%) $(FUZZ_LIBS) -o $@

fuzzers: $(FUZZERS)

fuzz: FUZZ_LENGTH = --seconds=$(FUZZ_SECONDS)
fuzz fuzz-brief: fuzzers $(BUILD)/fiberprof-demo
	FIBERPROF_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests/e2e/support \
		/usr/bin/python3 tests/fuzz/run.py $(FUZZ_LENGTH) $(FUZZ_ONLY)
