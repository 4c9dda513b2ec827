# Where scripts/check puts it, or else from PATH.
DART ?= $(or $(lastword $(wildcard \
	$(or $(FIBERPROF_TOOLCHAINS),/opt/fiberprof-toolchains)/dart-*/bin/dart)),dart)
DART_FOLDERS := $(wildcard tests/targets/dart sdk/dart)

LINT_TARGETS += $(call lint_for,%.dart,lint-dart)

lint-dart:
	$(DART) --suppress-analytics format --page-width=100 --output=none --set-exit-if-changed \
		$(DART_FOLDERS)
	$(DART) --suppress-analytics analyze --fatal-infos $(DART_FOLDERS)
