# Where scripts/check puts the packages of scripts/lint/js.
JS_MODULES ?= $(or $(FIBERPROF_TOOLCHAINS),/opt/fiberprof-toolchains)/js-lint/node_modules
JS_SOURCES := $(sort $(shell find $(wildcard sdk src tests) -type f -name '*.js'))
JS_CONFIG := scripts/lint/js/eslint.config.cjs

LINT_TARGETS += $(call lint_for,%.js %.cjs,lint-js)

lint-js:
	$(JS_MODULES)/.bin/prettier --log-level warn --print-width 100 --check $(JS_SOURCES) $(JS_CONFIG)
	NODE_PATH=$(JS_MODULES) $(JS_MODULES)/.bin/eslint --max-warnings 0 --config $(JS_CONFIG) \
		$(JS_SOURCES) $(JS_CONFIG)
	$(JS_MODULES)/.bin/tsc --noEmit --allowJs --checkJs --strict --skipLibCheck --target es2022 \
		--module es2022 --moduleResolution bundler --baseUrl $(JS_MODULES) $(JS_SOURCES)
