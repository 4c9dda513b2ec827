LINT_TARGETS += $(call lint_for,%.cr,lint-crystal)

# The compiler checks the types when the tests build these.
lint-crystal:
	crystal tool format --check tests/targets/crystal
