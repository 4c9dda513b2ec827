LINT_TARGETS += lint-includes

lint-includes:
	python3 scripts/lint/includes.py
