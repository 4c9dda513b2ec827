# Types are checked wherever Java is compiled: always with -Xlint:all -Werror.

# Where scripts/check puts them.
JAVA_TOOLS := $(or $(FIBERPROF_TOOLCHAINS),/opt/fiberprof-toolchains)
JAVA_SOURCES := $(sort $(shell find sdk tests -name '*.java'))
JAVA_TOOL := java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
JAVA_FORMAT = $(JAVA_TOOL) $(foreach package,api code file main parser tree util, \
	--add-exports=jdk.compiler/com.sun.tools.javac.$(package)=ALL-UNNAMED) \
	-cp '$(JAVA_TOOLS)/google-java-format-1.24.0/*' com.google.googlejavaformat.java.Main
JNI_HEADERS = $(dir $(realpath $(shell command -v javac)))../include

LINT_TARGETS += $(call lint_for,%.java,lint-java)
LINT_SOURCES += $(wildcard sdk/jvm/native/*.c)
LINT_HEADERS += $(wildcard sdk/jvm/native/*.h)
LINT_SCRIPTS += $(wildcard sdk/jvm/*.sh)

$(BUILD)/tidy/sdk/jvm/%: private TIDY_FLAGS = $(SOURCE_FLAGS) -Wno-unused-parameter \
	-isystem $(JNI_HEADERS) -isystem $(JNI_HEADERS)/linux

.PHONY: format-java
format-java:
	@$(JAVA_FORMAT) --replace $(JAVA_SOURCES)

lint-java:
	@$(JAVA_FORMAT) --dry-run --set-exit-if-changed $(JAVA_SOURCES) || \
		{ echo "those files need: make format-java"; false; }
	@$(JAVA_TOOL) -cp '$(JAVA_TOOLS)/checkstyle-10.21.4/*' com.puppycrawl.tools.checkstyle.Main \
		-c scripts/lint/checkstyle.xml $(JAVA_SOURCES)
