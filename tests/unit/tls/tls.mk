# A library in each model of thread-local storage, and a program of each C library to load it.

TLS := $(BUILD)/tests/unit/tls
TLS_FLAGS_dynamic :=
TLS_FLAGS_exported := -DVISIBILITY='"default"'
TLS_FLAGS_descriptor := -mtls-dialect=gnu2
# Too large for the static TLS that glibc keeps spare.
TLS_FLAGS_large_descriptor := -mtls-dialect=gnu2 -DPADDING=65536
TLS_FLAGS_initial_exec := -ftls-model=initial-exec

$(TLS)/%.so: tests/unit/tls/library.c
	@mkdir -p $(@D)
	gcc $(WARNINGS) -O2 -fPIC -shared -nostdlib $(TLS_FLAGS_$*) $< -o $@

$(TLS)/host-gcc $(TLS)/host-musl-gcc: $(TLS)/host-%: tests/unit/tls/host.c
	@mkdir -p $(@D)
	$* $(WARNINGS) -O2 $< -pthread -o $@

$(BUILD)/tests/unit/test_tls: | $(TLS)/host-gcc $(TLS)/host-musl-gcc \
	$(patsubst %,$(TLS)/%.so,dynamic exported descriptor large_descriptor initial_exec)
