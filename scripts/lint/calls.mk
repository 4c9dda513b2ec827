LINT_TARGETS += lint-calls

lint-calls: $(OBJECTS)
	@python3 scripts/lint/calls.py $^
