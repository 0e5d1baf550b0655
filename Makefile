.PHONY: demo test test-all test-install lint bench deb deps
.NOTPARALLEL:

demo: deps
	cargo run --locked --quiet -- demo

# Needs only PostgreSQL.
test: deps
	cargo test --locked

# Adds the tests against MinIO, Azurite, Chromium, PgBouncer and other versions of PostgreSQL.
test-all: test
	scripts/install-test-servers
	cargo test --locked --features test-all --test all

# Installs with cargo from a git URL and from the packaged crate, and runs each binary away from the source.
test-install: deps
	scripts/test-install

lint: deps
	cargo fmt --check
	cargo check --locked
	cargo clippy --locked --all-targets --all-features -- -D warnings

bench: deps
	cargo bench --locked

deb: deps
	scripts/build-deb

deps:
	@scripts/install-deps
