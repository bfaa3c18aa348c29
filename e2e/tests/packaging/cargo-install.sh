#!/usr/bin/env bash
# `make test-install`: installs HEAD outside the checkout, from git and from the packaged crates,
# and runs installed_binary.rs on each result.
set -euo pipefail

libraries=(zonewise-{model,topology,simulator,diagnosis,nomad})
crates=("${libraries[@]}" zonewise)
checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT

# Starts from the checkout's release build, where there is one, to spare compiling the AWS SDK. It is a
# copy because cargo files a build from git under the same hash as the checkout's, and mixes them up.
cd "$checkout"
warm=${CARGO_TARGET_DIR:-target}
if [[ -d $warm/release ]]; then
  mkdir "$scratch/target"
  # Cargo cleans no folder that lacks its tag.
  cp --archive --reflink=auto "$warm/release" "$warm/CACHEDIR.TAG" "$scratch/target"
  cargo clean --release --target-dir "$scratch/target" "${crates[@]/#/--package=}"
fi
cd "$scratch"

install_and_test() {
  local root=$scratch/$1
  shift
  cargo install --locked --target-dir "$scratch/target" --root "$root" "$@"
  (cd "$checkout" && ZONEWISE_BIN=$root/bin/zonewise cargo test -p zonewise-e2e --test packaging installed_binary::)
}

install_and_test from-git --git "file://$checkout" zonewise

git clone --quiet "$checkout" clone
cargo package --manifest-path clone/Cargo.toml --target-dir packaged --locked --no-verify "${crates[@]/#/--package=}"
for crate in "${crates[@]}"; do
  mkdir "$crate"
  tar --extract --strip-components=1 --directory "$crate" --file packaged/package/"$crate"-[0-9]*.crate
  # A library's LICENSE is a symbolic link, which a checkout without them turns into one line of text.
  cmp clone/LICENSE "$crate/LICENSE"
done

patches=()
for library in "${libraries[@]}"; do
  patches+=(--config "patch.crates-io.$library.path='$scratch/$library'")
done
install_and_test from-crates --path zonewise "${patches[@]}"
