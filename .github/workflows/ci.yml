name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: .ci/run
      - if: github.ref_type == 'tag'
        run: .ci/release-check "$GITHUB_REF_NAME"

  macos:
    runs-on: macos-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo test --locked

  build:
    if: github.ref_type == 'tag'
    needs: check
    strategy:
      matrix:
        include:
          # The musl builds are static, so they need no particular glibc.
          - { os: ubuntu-24.04, name: linux-x86_64, target: x86_64-unknown-linux-musl }
          - { os: ubuntu-24.04-arm, name: linux-aarch64, target: aarch64-unknown-linux-musl }
          - { os: macos-latest, name: macos-aarch64, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.os }}
    env:
      AGENT_RELEASE_FEED: ${{ github.api_url }}/repos/${{ github.repository }}/releases/latest
      NAME: agent-${{ github.ref_name }}-${{ matrix.name }}
      TARGET: ${{ matrix.target }}
      PROGRAM: target/${{ matrix.target }}/release/agent
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >> "$GITHUB_ENV"
      - run: cargo build --release --locked --target "$TARGET"
      - if: runner.os == 'Linux'
        name: Check that the binary is static, and does its main job
        run: |
          file "$PROGRAM" | grep static
          AGENT_UNDER_TEST=$PWD/$PROGRAM cargo test --locked --test it main_job
      - name: Pack the binary with its manual page and completions
        run: |
          mkdir "$NAME"
          cp "$PROGRAM" LICENSE README.md "$NAME"
          "$PROGRAM" man > "$NAME/agent.1"
          for shell in bash zsh fish; do
            "$PROGRAM" completions "$shell" > "$NAME/agent.$shell"
          done
          tar -czf "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: "*.tar.gz"

  release:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" ./*.tar.gz SHA256SUMS --notes "See CHANGELOG.md."
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
