# make lint: formatting and static analysis of every language in the tree. With LINT_BASE=REVISION,
# the slow linters see only what differs from that revision.

CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy
# Where scripts/check puts it, or else from PATH.
RUFF ?= $(or $(lastword $(wildcard \
	$(or $(FIBERPROF_TOOLCHAINS),/opt/fiberprof-toolchains)/ruff-*/bin/ruff)),ruff)

lint_files = $(sort $(shell find $(wildcard bpf demo include packaging scripts src tests vmlinux) -name '$(1)'))
LINT_SOURCES := $(call lint_files,*.c)
LINT_HEADERS := $(call lint_files,*.h)
LINT_SCRIPTS := $(shell grep -rlE '^.(!/.*sh$$| shellcheck shell=)' .ci packaging scripts tests)

ifdef LINT_BASE
CHANGED := $(shell git diff --name-only $(LINT_BASE) -- && git ls-files --others --exclude-standard)
$(if $(filter 0,$(.SHELLSTATUS)),,$(error git cannot list the changes since $(LINT_BASE)))
endif
# $(call lint_for,PATTERNS,TARGET): TARGET, unless LINT_BASE is set and no such file has changed.
lint_for = $(if $(LINT_BASE),$(if $(filter $(1),$(CHANGED)),$(2)),$(2))

LINT_TARGETS := lint-style lint-tidy
include $(wildcard scripts/lint/*.mk)

.PHONY: linters $(LINT_TARGETS)

# Flags for a make that uses every core, unless the caller chose a number, and shows every failure.
ON_EVERY_CORE = --no-print-directory -k -O $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

lint:
	@$(MAKE) $(ON_EVERY_CORE) linters

linters: $(LINT_TARGETS)

lint-style:
	@$(CLANG_FORMAT) --dry-run --Werror $(LINT_SOURCES) $(LINT_HEADERS) $(call lint_files,*.cpp)
	shellcheck -x $(LINT_SCRIPTS)
	$(RUFF) check --quiet .
	$(RUFF) format --quiet --diff .
	@changes=$$(gofmt -d tests) && { test -z "$$changes" || { echo "$$changes"; false; }; }

# Headers are checked as part of the sources that include them. For a changed header, that is its
# own source file, or else the first that includes it according to the build's dependency files.
includers = $(filter $(LINT_SOURCES), \
	$(shell grep -rlwF --include='*.d' $(1) $(BUILD) | xargs -r cat))
CHANGED_SOURCES = $(CHANGED) $(foreach header,$(filter %.h,$(CHANGED)), \
	$(or $(wildcard $(header:.h=.c)),$(firstword $(call includers,$(header)))))
lint-tidy: $(patsubst %,$(BUILD)/tidy/%.ok, \
	$(if $(LINT_BASE),$(filter $(CHANGED_SOURCES),$(LINT_SOURCES)),$(LINT_SOURCES)))

# A third of the analyser's usual budget of paths per function, to keep lint within minutes.
TIDY_BUDGET := -Xclang -analyzer-config -Xclang max-nodes=75000
# The analyser assumes that no system function frees memory, but libbpf frees skeletons.
TIDY_FLAGS = $(SOURCE_FLAGS) -Iinclude --no-system-header-prefix=bpf/libbpf.h
$(BUILD)/tidy/bpf/progs/%: TIDY_FLAGS = $(BPF_FLAGS) -DRECORDING
$(BUILD)/tidy/bpf/runtimes/%: TIDY_FLAGS = $(BPF_FLAGS) -DRECORDING -DRUNTIME=$(notdir $(<D))

$(BUILD)/tidy/%.ok: % .clang-tidy | $(GENERATED)
	@mkdir -p $(@D)
	@$(CLANG) $(TIDY_FLAGS) -MM -MP -MT $@ -MF $(@:.ok=.d) $<
	@$(CLANG_TIDY) --quiet $< -- $(TIDY_FLAGS) $(TIDY_BUDGET) > $@ 2>&1 || { cat $@; false; }
