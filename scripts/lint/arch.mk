LINT_TARGETS += lint-arch

lint-arch:
	python3 scripts/lint/arch.py
