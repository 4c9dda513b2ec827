# Where scripts/check puts it, or else from PATH.
RUST_TOOLS ?= $(lastword $(wildcard \
	$(or $(FIBERPROF_TOOLCHAINS),/opt/fiberprof-toolchains)/rust-*/bin))
CARGO = PATH="$(RUST_TOOLS:%=%:)$$PATH" cargo
# It has every program, and the other package has only one of the same.
RUST_PACKAGE := --manifest-path tests/targets/rust/newest/Cargo.toml

LINT_TARGETS += $(call lint_for,%.rs,lint-rust)

lint-rust:
	$(CARGO) fmt --check $(RUST_PACKAGE)
	$(CARGO) clippy --quiet --locked --all-features --bins --examples \
		--target-dir $(BUILD)/clippy $(RUST_PACKAGE) -- --deny warnings
