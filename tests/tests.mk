# make test, quick, unit, e2e and e2e-sanitized.

# The distribution's own, where scripts/check installs it; another may come first in PATH.
PYTEST ?= $(or $(wildcard /usr/bin/pytest),pytest)
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))

.PHONY: test quick unit e2e e2e-shared e2e-quiet e2e-sanitized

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

include tests/unit/chain/chain.mk tests/unit/tls/tls.mk tests/unit/state_machine/state_machine.mk \
	tests/unit/simulator/simulator.mk

# Shows the totals of a program that passes, and the whole output of one that fails.
unit: $(UNIT_TESTS)
	@status=0; for test in $(UNIT_TESTS); do \
		if said=$$($$test 2>&1); then echo "$$said" | sed -nE "/PASSED|SKIPPED.*,/s|$$| $$test|p"; \
		else printf '%s\n' "$$said" "$$test failed"; status=1; fi; \
	done; exit $$status

$(BUILD)/sanitized/fiberprof: $(BUILD)/sanitized/src/cli/main.o $(BUILD)/sanitized/libfiberprof.a
	$(CC) $(SANITIZERS) -static-libasan -static-libubsan $^ $(LIBS) -o $@

E2E = FIBERPROF_BUILD=$(abspath $(BUILD)) $(PYTEST) -q tests/e2e
# Two files at a time, and then the tests that need the machine to themselves.
E2E_SHARED = $(E2E) -m 'not quiet' -n 2 --dist loadfile
E2E_QUIET = $(E2E) -m quiet

e2e-sanitized: export FIBERPROF_SANITIZED = 1
e2e-sanitized: $(BUILD)/sanitized/fiberprof
e2e e2e-sanitized: all static
	$(E2E_SHARED); shared=$$?; $(E2E_QUIET) && exit $$shared

e2e-shared: all static
	$(E2E_SHARED)

e2e-quiet: all
	$(E2E_QUIET)

test: unit e2e

# The end-to-end tests come last, so that no compiler or linter runs beside them.
quick: LINT_BASE ?= HEAD
quick:
	@$(MAKE) -s $(ON_EVERY_CORE) all
	@status=0; \
	$(MAKE) -s $(ON_EVERY_CORE) linters unit LINT_BASE='$(LINT_BASE)' || status=1; \
	if [ "$$(id -u)" = 0 ]; then $(E2E) -m quick || status=1; \
	else echo "quick: the end-to-end tests were left out, since they need root"; fi; \
	[ $$status = 0 ] && echo "quick: passed" || { echo "quick: failed"; false; }
