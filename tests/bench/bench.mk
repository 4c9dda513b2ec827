# make bench: what fiberprof and its peers cost. BENCH_ARGS goes to run.py; see its --help.

BENCH := $(BUILD)/bench
BENCH_CC = $(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS)

.PHONY: bench-programs

bench: bench-programs
	@FIBERPROF_BUILD=$(abspath $(BUILD)) tests/bench/run.py $(BENCH_ARGS)

bench-programs: all $(addprefix $(BENCH)/,goload workers crowd header header-disabled bystander)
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

BENCH_TOOLS := $(or $(FIBERPROF_TOOLCHAINS),/opt/fiberprof-toolchains)
BENCH_JDK ?= $(BENCH_TOOLS)/jdk-25/lib/jvm

bench-programs: $(BENCH)/java/JvmLoad.class

$(BENCH)/java/JvmLoad.class: tests/bench/java/JvmLoad.java
	$(BENCH_JDK)/bin/javac -Xlint:all -Werror -d $(@D) $<
	ln -sfn $(BENCH_JDK) $(BENCH)/jdk

bench-programs: $(BENCH)/cats/CatsLoad.class

$(BENCH)/cats/CatsLoad.class: tests/bench/cats/CatsLoad.scala $(BENCH)/java/JvmLoad.class
	@mkdir -p $(@D)
	ln -sfn $(BENCH_TOOLS)/cats-effect_2.13-3.6.3 $(BENCH)/cats-effect
	$(BENCH_JDK)/bin/java -XX:TieredStopAtLevel=1 -cp '$(BENCH_TOOLS)/scala-compiler-2.13.16/*' \
		scala.tools.nsc.Main -Werror -classpath '$(BENCH)/java:$(BENCH)/cats-effect/*' -d $(@D) $<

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
