# The simulation's functions come first, and so replace those of the library.

$(BUILD)/tests/unit/test_simulator: private LIBS += -Wl,--wrap=clock_gettime,--allow-multiple-definition
$(BUILD)/tests/unit/test_simulator: $(patsubst %.c,$(BUILD)/sanitized/%.o, \
	$(wildcard tests/unit/simulator/*.c tests/unit/state_machine/fake_*.c))
