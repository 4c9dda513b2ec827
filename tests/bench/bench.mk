# make bench: what fiberprof and its peers cost. BENCH_ARGS goes to run.py; see its --help.

BENCH := $(BUILD)/bench
BENCH_CC = $(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS)

.PHONY: bench-programs

bench: bench-programs
	@FIBERPROF_BUILD=$(abspath $(BUILD)) tests/bench/run.py $(BENCH_ARGS)

bench-programs: all $(addprefix $(BENCH)/,goload workers crowd header header-disabled empty)

$(BENCH)/goload: $(wildcard tests/bench/go/*)
	cd tests/bench/go && CGO_ENABLED=0 go build -buildvcs=false -o $(abspath $@) .

$(BENCH)/%: tests/bench/c/%.c include/fiberprof/probes.h
	@mkdir -p $(@D)
	$(BENCH_CC) $< -pthread -o $@

$(BENCH)/header-disabled: tests/bench/c/header.c include/fiberprof/probes.h
	@mkdir -p $(@D)
	$(BENCH_CC) -DFIBERPROF_DISABLE $< -o $@

$(BENCH)/empty: $(BUILD)/obj/tests/bench/c/empty.o $(LIBRARY_SOURCES:%.c=$(BUILD)/obj/%.o) \
		$(BUILD)/generated/pprof.pb-c.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
