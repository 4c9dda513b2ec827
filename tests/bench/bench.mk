# make bench: what fiberprof and its peers cost. BENCH_ARGS goes to run.py; see its --help.

BENCH := $(BUILD)/bench
BENCH_CC = $(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS)

.PHONY: bench-programs

bench: bench-programs
	@FIBERPROF_BUILD=$(abspath $(BUILD)) tests/bench/run.py $(BENCH_ARGS)

bench-programs: all $(addprefix $(BENCH)/,goload workers crowd header header-disabled empty)
bench-programs: $(BENCH)/scopes $(BENCH)/scopes-disabled

$(BENCH)/goload: $(wildcard tests/bench/go/*)
	cd tests/bench/go && CGO_ENABLED=0 go build -buildvcs=false -o $(abspath $@) .

bench-programs: $(BENCH)/sleeper

$(BENCH)/sleeper: tests/bench/sleeper/main.go
	CGO_ENABLED=0 go build -o $@ $<

bench-programs: $(BENCH)/dart-pingpong

$(BENCH)/dart-pingpong: tests/targets/dart/pingpong.dart
	@mkdir -p $(@D)
	$(DART) --suppress-analytics compile exe --verbosity=warning -o $@ $< >/dev/null

bench-programs: $(BENCH)/tokio-busy

$(BENCH)/tokio-busy: tests/targets/rust/src/busy.rs $(wildcard tests/targets/rust/newest/Cargo.*)
	$(CARGO) build --quiet --locked --release --bin busy --target-dir $(BENCH)/cargo \
		--manifest-path tests/targets/rust/newest/Cargo.toml
	cp $(BENCH)/cargo/release/busy $@

BENCH_JDK ?= $(or $(FIBERPROF_TOOLCHAINS),/opt/fiberprof-toolchains)/jdk-25/lib/jvm

bench-programs: $(BENCH)/java/JvmLoad.class

$(BENCH)/java/JvmLoad.class: tests/bench/java/JvmLoad.java
	$(BENCH_JDK)/bin/javac -Xlint:all -Werror -d $(@D) $<
	ln -sfn $(BENCH_JDK) $(BENCH)/jdk

bench-programs: $(BENCH)/crystal-pingpong

$(BENCH)/crystal-pingpong: tests/targets/crystal/pingpong.cr
	@mkdir -p $(@D)
	CRYSTAL_CACHE_DIR=$(abspath $(BENCH))/crystal-cache crystal build --release -o $@ $<

$(BENCH)/%: tests/bench/c/%.c $(wildcard include/fiberprof/*.h)
	@mkdir -p $(@D)
	$(BENCH_CC) $< -pthread -o $@

$(BENCH)/%-disabled: tests/bench/c/%.c $(wildcard include/fiberprof/*.h)
	@mkdir -p $(@D)
	$(BENCH_CC) -DFIBERPROF_DISABLE $< -o $@

$(BENCH)/empty: $(BUILD)/obj/tests/bench/c/empty.o $(LIBRARY_SOURCES:%.c=$(BUILD)/obj/%.o) \
		$(BUILD)/generated/pprof.pb-c.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
