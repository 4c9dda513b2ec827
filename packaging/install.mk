# make install and make uninstall. Each folder can be set on the command line.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
DOCDIR ?= $(DATADIR)/doc/fiberprof
MANDIR ?= $(DATADIR)/man
PKGCONFIGDIR ?= $(DATADIR)/pkgconfig
BASHDIR ?= $(DATADIR)/bash-completion/completions
ZSHDIR ?= $(DATADIR)/zsh/site-functions
UNITDIR ?= $(PREFIX)/lib/systemd/system

MANUAL := $(BUILD)/manual

# The pages, and the files outside docs/ that they link to. In DOCDIR, docs/ is the top of the tree,
# so a link that leaves docs/ loses one "../" when it is installed.
doc_links = $(shell grep -ohP '\]\x28\Q$(1)\E\K[\w./-]+' $(2))
DOC_LINKED = $(call doc_links,../,docs/*.md) $(call doc_links,../../,docs/*/*.md)
DOC_SOURCES = LICENSE $(shell find docs $(sort $(DOC_LINKED)) -name '.*' -prune -o -type f -print)
installed_pages = $(patsubst %,"$(DESTDIR)$(DOCDIR)/%",$(patsubst docs/%,%,$(filter %.md,$(1))))

.PHONY: install uninstall

# Part of the ordinary build, so that a later "sudo make install" writes nothing in the tree.
all: $(MANUAL)/fiberprof.1 $(MANUAL)/fiberprof.bash $(MANUAL)/_fiberprof

$(BUILD)/fill-template: $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard packaging/manual/*.c)) \
		$(filter-out %/src/cli/main.o,$(OBJECTS))
	$(CC) $(CFLAGS) $(LDFLAGS) -s $^ $(LIBS) -o $@

$(MANUAL)/%: packaging/manual/% $(BUILD)/fill-template
	@mkdir -p $(@D)
	$(BUILD)/fill-template < $< > $@

install: all
	install -D -m 755 $(BUILD)/fiberprof "$(DESTDIR)$(BINDIR)/fiberprof"
	install -D -m 644 -t "$(DESTDIR)$(INCLUDEDIR)/fiberprof" include/fiberprof/*.h
	for file in $(DOC_SOURCES); do \
		install -D -m 644 $$file "$(DESTDIR)$(DOCDIR)/$${file#docs/}" || exit; \
	done
	sed -i -E 's,\]\((\.\.|docs)/,](,g' \
		$(call installed_pages,$(wildcard docs/*.md) $(sort $(DOC_LINKED)))
	sed -i 's,](\.\./\.\./,](../,g' $(call installed_pages,$(wildcard docs/*/*.md))
	install -D -m 644 -t "$(DESTDIR)$(MANDIR)/man1" $(MANUAL)/fiberprof.1
	install -D -m 644 $(MANUAL)/fiberprof.bash "$(DESTDIR)$(BASHDIR)/fiberprof"
	install -D -m 644 -t "$(DESTDIR)$(ZSHDIR)" $(MANUAL)/_fiberprof
	install -D -m 644 -t "$(DESTDIR)$(UNITDIR)" packaging/systemd/fiberprof.service
	{ echo "includedir=$(INCLUDEDIR)" | sed 's/ /\\ /g'; \
	  sed 's/@VERSION@/$(VERSION)/' packaging/fiberprof.pc; } | \
		install -D -m 644 /dev/stdin "$(DESTDIR)$(PKGCONFIGDIR)/fiberprof.pc"

# Folders may be shared with other programs, so only those that are ours alone go, if empty.
uninstall:
	$(RM) "$(DESTDIR)$(BINDIR)/fiberprof" "$(DESTDIR)$(MANDIR)/man1/fiberprof.1" \
		"$(DESTDIR)$(BASHDIR)/fiberprof" "$(DESTDIR)$(ZSHDIR)/_fiberprof" \
		"$(DESTDIR)$(UNITDIR)/fiberprof.service" "$(DESTDIR)$(PKGCONFIGDIR)/fiberprof.pc" \
		$(patsubst include/%,"$(DESTDIR)$(INCLUDEDIR)/%",$(wildcard include/fiberprof/*.h)) \
		$(patsubst %,"$(DESTDIR)$(DOCDIR)/%",$(DOC_SOURCES:docs/%=%))
	[ ! -d "$(DESTDIR)$(DOCDIR)" ] || { cd "$(DESTDIR)$(DOCDIR)" && \
		for folder in $(filter-out ./,$(sort $(dir $(DOC_SOURCES:docs/%=%)))); do \
			[ ! -d $$folder ] || rmdir -p --ignore-fail-on-non-empty $$folder; \
		done; }
	for folder in "$(DESTDIR)$(INCLUDEDIR)/fiberprof" "$(DESTDIR)$(DOCDIR)"; do \
		[ ! -d "$$folder" ] || rmdir --ignore-fail-on-non-empty "$$folder"; \
	done
