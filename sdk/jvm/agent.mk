# The JVM agent: two builds of one library, which src/runtimes/jvm/agent/library.c embeds.

AGENT := $(BUILD)/agent
AGENT_SOURCES := $(shell find sdk/jvm -type f) include/fiberprof/probes.h bpf/abi/runtimes/usdt.h \
	bpf/abi/name_fold.h bpf/abi/group_key.h bpf/abi/utf8.h
AGENT_EMBEDDERS := $(BUILD)/obj/src/runtimes/jvm/agent/library.o \
	$(BUILD)/sanitized/src/runtimes/jvm/agent/library.o

.PHONY: agent-is-missing

# An empty file stands for an agent that could not be built, so that is tried again each time.
$(AGENT)/agent.so: $(AGENT_SOURCES) $(shell test -s $(AGENT)/agent.so || echo agent-is-missing)
	CC="$(CC)" sdk/jvm/build.sh $(AGENT)

$(AGENT_EMBEDDERS): $(AGENT)/agent.so
$(AGENT_EMBEDDERS): private SOURCE_FLAGS += -Wa,-I$(AGENT)
