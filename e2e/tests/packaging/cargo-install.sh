#!/usr/bin/env bash
# `make test-install`: installs HEAD outside the checkout, from git and from the packaged crates,
# and runs installed_binary.rs on each result.
set -euo pipefail

checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
# Shared with the checkout, so that the dependencies of a release build are not compiled again.
target=$(cd "$checkout" && realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

install_and_test() {
  local root=$scratch/$1
  shift
  cargo install --locked --target-dir "$target" --root "$root" "$@"
  (cd "$checkout" && ZONEWISE_BIN=$root/bin/zonewise cargo test -p zonewise-e2e --test packaging installed_binary::)
}

install_and_test from-git --git "file://$checkout" zonewise

git clone --quiet "$checkout" clone
cargo package --manifest-path clone/Cargo.toml --target-dir packaged --locked --no-verify -p zonewise-topology -p zonewise
for crate in zonewise zonewise-topology; do
  mkdir "$crate"
  # Packaged files carry a fixed old time, by which cargo would take an earlier build for fresh.
  tar --extract --touch --strip-components=1 --directory "$crate" --file packaged/package/"$crate"-[0-9]*.crate
done
install_and_test from-crates --path zonewise --config "patch.crates-io.zonewise-topology.path='$scratch/zonewise-topology'"
