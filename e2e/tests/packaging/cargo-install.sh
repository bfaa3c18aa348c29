#!/usr/bin/env bash
# `make test-install`: installs HEAD outside the checkout, from git and from the packaged crates,
# and runs installed_binary.rs on each result.
set -euo pipefail

checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT

# Starts from the checkout's release build, where there is one, to spare compiling the AWS SDK. It is a
# copy because cargo files a build from git under the same hash as the checkout's, and mixes them up.
cd "$checkout"
warm=${CARGO_TARGET_DIR:-target}/release
mkdir "$scratch/target"
[[ ! -d $warm ]] || cp --archive --reflink=auto "$warm" "$scratch/target"
cargo clean --release --target-dir "$scratch/target" -p zonewise -p zonewise-topology
cd "$scratch"

install_and_test() {
  local root=$scratch/$1
  shift
  cargo install --locked --target-dir "$scratch/target" --root "$root" "$@"
  (cd "$checkout" && ZONEWISE_BIN=$root/bin/zonewise cargo test -p zonewise-e2e --test packaging installed_binary::)
}

install_and_test from-git --git "file://$checkout" zonewise

git clone --quiet "$checkout" clone
cargo package --manifest-path clone/Cargo.toml --target-dir packaged --locked --no-verify -p zonewise-topology -p zonewise
for crate in zonewise zonewise-topology; do
  mkdir "$crate"
  tar --extract --strip-components=1 --directory "$crate" --file packaged/package/"$crate"-[0-9]*.crate
done
install_and_test from-crates --path zonewise --config "patch.crates-io.zonewise-topology.path='$scratch/zonewise-topology'"
