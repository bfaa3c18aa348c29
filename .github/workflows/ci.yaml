name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.100"

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: The tag is the version that the chart asks for
        if: github.ref_type == 'tag'
        run: 'grep --fixed-strings --line-regexp "appVersion: ${GITHUB_REF_NAME#v}" manifests/chart/Chart.yaml'
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/zonewise
            ~/.cargo/registry
            target
          key: test-${{ env.RUSTUP_TOOLCHAIN }}-${{ hashFiles('Cargo.lock') }}
          restore-keys: test-${{ env.RUSTUP_TOOLCHAIN }}-
      - name: Allow the user namespaces in which Nomad is tested
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  binaries:
    if: github.ref_type == 'tag'
    needs: test
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, archive: zonewise, platform: linux-amd64, features: controller }
          - { runner: ubuntu-24.04-arm, archive: zonewise, platform: linux-arm64, features: controller }
          - { runner: ubuntu-24.04, archive: zonewise-reports, platform: linux-amd64 }
          - { runner: ubuntu-24.04-arm, archive: zonewise-reports, platform: linux-arm64 }
          - { runner: macos-15-intel, archive: zonewise-reports, platform: darwin-amd64 }
          - { runner: macos-15, archive: zonewise-reports, platform: darwin-arm64 }
          - { runner: windows-2025, archive: zonewise-reports, platform: windows-amd64, extension: .exe }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    env:
      ARCHIVE: ${{ matrix.archive }}-${{ github.ref_name }}-${{ matrix.platform }}.tar.gz
      FEATURES: ${{ matrix.features }}
      PROGRAM: zonewise${{ matrix.extension }}
      # The Windows runner has no assembler for the TLS library.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --release --locked --no-default-features --features "$FEATURES"
      - run: '"target/release/$PROGRAM" segments -f tests/fixtures/nomad/node.json -f tests/fixtures/nomad/volume-second-matches.json'
      - run: tar -czf "$ARCHIVE" LICENSE -C target/release "$PROGRAM"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.archive }}-${{ matrix.platform }}
          path: zonewise-*.tar.gz

  images:
    if: github.ref_type == 'tag'
    needs: test
    strategy:
      matrix:
        include:
          # Native runners: the AWS SDK is too large to compile under emulation.
          - { runner: ubuntu-24.04, arch: amd64 }
          - { runner: ubuntu-24.04-arm, arch: arm64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH"
          docker build --tag "$image" --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm "$image" --version
          docker push "$image"

  release:
    needs: [binaries, images]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Join the images under one tag
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Fill in the krew manifest
        run: |
          for platform in linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64; do
            digest=$(sha256sum "zonewise-reports-$GITHUB_REF_NAME-$platform.tar.gz")
            export "SHA256_${platform/-/_}=${digest%% *}"
          done
          envsubst < manifests/krew.yaml > zonewise.yaml
      - name: Publish the binaries
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum zonewise-*.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes zonewise-*.tar.gz SHA256SUMS zonewise.yaml
