LINT_TARGETS += lint-docs

lint-docs:
	python3 scripts/lint/docs.py README.md CHANGELOG.md $(sort $(shell find docs -name '*.md'))
