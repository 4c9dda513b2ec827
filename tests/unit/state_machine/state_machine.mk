# The BPF programs as ordinary C: this folder's headers take the place of libbpf's.

FAKE_KERNEL := tests/unit/state_machine/fake_kernel
$(BUILD)/sanitized/$(FAKE_KERNEL).o $(BUILD)/tidy/$(FAKE_KERNEL).c.ok: \
	private SOURCE_FLAGS += -Itests/unit/state_machine

$(BUILD)/tests/unit/test_state_machine: private LIBS += -Wl,--wrap=clock_gettime
$(BUILD)/tests/unit/test_state_machine: \
	$(patsubst %.c,$(BUILD)/sanitized/%.o,$(wildcard tests/unit/state_machine/*.c))
