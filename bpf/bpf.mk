# The BPF objects, which fiberprof embeds. Each runtime has two: NAME.bpf.o, and
# NAME-recording.bpf.o with the code for traces and profiles. none.bpf.o has no adapter.

BPF_FLAGS := -target bpf -mcpu=v3 -std=gnu11 -O2 -g -D__TARGET_ARCH_$(ARCH) -Wall -Wextra -Werror \
	-Wno-unused-parameter -I. -idirafter /usr/include/$(shell $(CC) -print-multiarch)

BPF_RUNTIMES := $(notdir $(patsubst %/,%,$(dir $(wildcard bpf/runtimes/*/adapter.bpf.c))))
BPF_OBJECTS := $(patsubst %,$(BUILD)/bpf/%.bpf.o,none $(BPF_RUNTIMES) $(BPF_RUNTIMES:=-recording))
STACK_PROGRAMS := $(wildcard bpf/progs/stack_*.bpf.c)
PROGRAMS := $(filter-out $(STACK_PROGRAMS) %/cpu_audit.bpf.c,$(wildcard bpf/progs/*.bpf.c))

# An object's sources are one translation unit, so that the adapter is inlined in every program.
# bpftool drops the DWARF.
define compile_bpf
@mkdir -p $(@D)
$(CLANG) $(BPF_FLAGS) -MMD -MP -MT $@ -MF $(@:.o=.d) $(1) -c $< -o $@.full
$(BPFTOOL) gen object $@ $@.full
endef

$(BUILD)/bpf/%.bpf.o: bpf/runtimes/%/adapter.bpf.c $(PROGRAMS)
	$(call compile_bpf,-DRUNTIME=$* $(PROGRAMS:%=-include %))

$(BUILD)/bpf/%-recording.bpf.o: bpf/runtimes/%/adapter.bpf.c $(PROGRAMS) $(STACK_PROGRAMS)
	$(call compile_bpf,-DRUNTIME=$* -DRECORDING $(addprefix -include ,$(PROGRAMS) $(STACK_PROGRAMS)))

$(BUILD)/bpf/none.bpf.o: $(PROGRAMS)
	$(call compile_bpf,$(addprefix -include ,$(filter-out $<,$(PROGRAMS))))

$(BUILD)/bpf/cpu_audit.bpf.o: bpf/progs/cpu_audit.bpf.c
	$(call compile_bpf)

$(BUILD)/generated/cpu_audit.skel.h: $(BUILD)/bpf/cpu_audit.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name cpu_audit_bpf > $@

$(BUILD)/bpf/%.gz: $(BUILD)/bpf/%
	gzip -n < $< > $@

SOURCE_FLAGS += -DBPF_DIRECTORY='"$(BUILD)/bpf"'
$(patsubst %,$(BUILD)/%/src/capture/kernel/embedded.o,obj sanitized): $(BPF_OBJECTS:=.gz)

.PHONY: bpf-sizes
bpf-sizes: $(BUILD)/bpf/sizes.txt
	@cat $<

$(BUILD)/bpf/verified: $(BUILD)/obj/scripts/bpf/verified.o
	$(CC) $(CFLAGS) $(LDFLAGS) $< $(shell pkg-config --libs libbpf) -o $@

$(BUILD)/bpf/sizes.txt: $(BUILD)/bpf/verified $(BPF_OBJECTS)
	@scripts/bpf/sizes $^ > $@

# make -s has no use for the table, which takes a few seconds.
all: $(if $(findstring s,$(firstword -$(MAKEFLAGS))),,bpf-sizes)
