name: Prepare
description: Installs Rust, and readies the runner for building and testing.

inputs:
  target:
    description: The target that cargo builds for in later steps, if not the runner's own.
    default: ""

runs:
  using: composite
  steps:
    - shell: bash
      run: |
        rustup toolchain install 1.95 --profile minimal
        echo RUSTUP_TOOLCHAIN=1.95 >> "$GITHUB_ENV"
    - if: inputs.target != ''
      shell: bash
      env:
        TARGET: ${{ inputs.target }}
      run: |
        rustup target add "$TARGET"
        echo "CARGO_BUILD_TARGET=$TARGET" >> "$GITHUB_ENV"
        if [[ $TARGET = *-musl ]]; then
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >> "$GITHUB_ENV"
        fi
    # Without user namespaces, the sandbox's tests of mounts and the network skip themselves.
    - if: runner.os == 'Linux'
      shell: bash
      run: |
        sudo sysctl --ignore --write kernel.apparmor_restrict_unprivileged_userns=0
        unshare --user --map-root-user --net --mount true
