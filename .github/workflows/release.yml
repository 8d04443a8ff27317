name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  tests:
    uses: ./.github/workflows/ci.yml

  build:
    strategy: &systems
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
    runs-on: ${{ matrix.os }}
    env:
      AGENT_RELEASE_FEED: ${{ github.api_url }}/repos/${{ github.repository }}/releases/latest
      PROGRAM: target/${{ matrix.target }}/release/agent
    steps:
      - uses: actions/checkout@v6
      - name: Check that the tag is the version in Cargo.toml, and has a changelog
        run: |
          grep -xF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -xF "## ${GITHUB_REF_NAME#v}" CHANGELOG.md
      - uses: ./.github/actions/prepare
        with:
          target: ${{ matrix.target }}
      - run: cargo build --release --locked
      - name: Check that the binary knows its release feed
        run: LC_ALL=C grep -qaF "$AGENT_RELEASE_FEED" "$PROGRAM"
      - if: runner.os == 'Linux'
        name: Check that the binary is static
        run: file --brief "$PROGRAM" | grep -E 'static(ally|-pie) linked'
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: ${{ env.PROGRAM }}

  package:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/prepare
      - uses: actions/download-artifact@v8
        with:
          pattern: "*-*-*"
          path: binaries
      - run: .ci/package binaries files
      - uses: actions/upload-artifact@v7
        with:
          name: files
          path: files

  # Each system installs the very files that will be published.
  install:
    needs: package
    strategy: *systems
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/prepare
      - &files
        uses: actions/download-artifact@v8
        with:
          name: files
          path: files
      - run: .ci/check-install files

  publish:
    needs: [tests, install]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
      - *files
      - run: |
          awk -v title="## ${GITHUB_REF_NAME#v}" '/^## / { is_ours = $0 == title; next } is_ours' CHANGELOG.md > notes.md
          gh release create "$GITHUB_REF_NAME" files/* --verify-tag --notes-file notes.md
        env:
          GH_TOKEN: ${{ github.token }}

  homebrew:
    if: vars.HOMEBREW_TAP != ''
    needs: publish
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          repository: ${{ vars.HOMEBREW_TAP }}
          token: ${{ secrets.HOMEBREW_TAP_TOKEN }}
      - *files
      - run: |
          install -D --mode 644 files/agent.rb Formula/agent.rb
          git add Formula/agent.rb
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit --message "agent ${GITHUB_REF_NAME#v}"
          git push

  npm:
    if: vars.PUBLISH_NPM == 'true'
    needs: publish
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/setup-node@v6
        with:
          node-version: 24
          registry-url: https://registry.npmjs.org
      - *files
      - run: npm publish --access public ./files/agent-npm-package.tar.gz
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
