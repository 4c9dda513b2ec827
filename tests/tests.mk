# make test, unit, e2e and e2e-sanitized.

PYTEST ?= pytest
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))

.PHONY: test unit e2e e2e-sanitized

$(BUILD)/sanitized/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) -O1 -g $(SANITIZERS) -MD -MP -c $< -o $@

$(BUILD)/sanitized/libfiberprof.a: $(LIBRARY_SOURCES:%.c=$(BUILD)/sanitized/%.o) \
		$(BUILD)/generated/pprof.pb-c.o
	$(RM) $@
	$(AR) rcs $@ $^

$(BUILD)/tests/unit/%: $(BUILD)/sanitized/tests/unit/%.o $(BUILD)/sanitized/libfiberprof.a
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) $(filter %.o,$^) $(filter %.a,$^) $(LIBS) -lcmocka -o $@

$(filter $(BUILD)/tests/unit/test_hotspot%,$(UNIT_TESTS)): $(BUILD)/sanitized/tests/unit/fake_jvm.o

include tests/unit/chain/chain.mk tests/unit/tls/tls.mk

unit: $(UNIT_TESTS)
	@set -e; for test in $^; do echo "$$test"; "$$test"; done

$(BUILD)/sanitized/fiberprof: $(BUILD)/sanitized/src/cli/main.o $(BUILD)/sanitized/libfiberprof.a
	$(CC) $(SANITIZERS) -static-libasan -static-libubsan $^ $(LIBS) -o $@

# Two files at a time, and then the tests that need the machine to themselves.
e2e e2e-sanitized: export FIBERPROF_BUILD = $(abspath $(BUILD))
e2e-sanitized: export FIBERPROF_SANITIZED = 1
e2e-sanitized: $(BUILD)/sanitized/fiberprof
e2e e2e-sanitized: all static
	$(PYTEST) -q tests/e2e -m 'not quiet' -n 2 --dist loadfile; shared=$$?; \
		$(PYTEST) -q tests/e2e -m quiet && exit $$shared

test: unit e2e
