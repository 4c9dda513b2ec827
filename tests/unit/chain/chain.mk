# One known chain of calls, built in each of the ways that unwinding and symbols must cope with.

CHAIN := $(BUILD)/tests/unit/chain
CHAIN_FLAGS_eh_frame := -g -fomit-frame-pointer
CHAIN_FLAGS_debug_frame := -g -fomit-frame-pointer -fno-asynchronous-unwind-tables
CHAIN_FLAGS_pointers := -fno-omit-frame-pointer
CHAIN_FLAGS_no_rules := -fno-omit-frame-pointer -fno-asynchronous-unwind-tables
CHAIN_FLAGS_stripped := -s

$(CHAIN)/%.so: tests/unit/chain/chain.c tests/unit/chain/chain.h
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE $(WARNINGS) -O2 -fno-optimize-sibling-calls -fPIC -shared -Wl,-z,now \
		$(CHAIN_FLAGS_$*) $< -o $@

$(CHAIN)/split.so: $(CHAIN)/eh_frame.so
	objcopy --only-keep-debug --compress-debug-sections $< $(@:.so=.debug)
	objcopy --strip-all --add-gnu-debuglink=$(@:.so=.debug) $< $@

$(BUILD)/tests/unit/test_unwind $(BUILD)/tests/unit/test_symbols: | \
	$(patsubst %,$(CHAIN)/%.so,eh_frame debug_frame pointers no_rules stripped split)
