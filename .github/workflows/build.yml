# Builds the wheel and the executable for each platform, and runs a pair and a group with each.
name: Build

on:
  workflow_call:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  platform:
    strategy:
      fail-fast: false
      matrix:
        runner:
          - ubuntu-24.04
          - ubuntu-24.04-arm
          - macos-15-intel
          - macos-15
          - windows-2025
          - windows-11-arm
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - run: rustup toolchain install 1.100 --profile minimal && rustup default 1.100
      - run: python scripts/collect_licenses.py LICENSE-THIRD-PARTY

      - name: Build the executable against glibc 2.28
        if: runner.os == 'Linux'
        run: |
          docker run --rm --user "$(id -u):$(id -g)" --workdir /source \
            --volume "$PWD:/source" --volume "$(rustc --print sysroot):/rust:ro" \
            --volume "$HOME/.cargo:/cargo" --env CARGO_HOME=/cargo \
            "quay.io/pypa/manylinux_2_28_$(uname -m)" \
            sh -c 'PATH=/rust/bin:$PATH cargo build --release --locked --package veilset-cli'
      - name: Build the executable
        if: runner.os != 'Linux'
        run: cargo build --release --locked --package veilset-cli
      - name: Test and archive the executable
        env:
          EXECUTABLE: target/release/veilset${{ runner.os == 'Windows' && '.exe' || '' }}
        run: |
          python scripts/check_command.py "$EXECUTABLE"
          name=veilset-$("$EXECUTABLE" --version | cut -d ' ' -f 2)-$(rustc --print host-tuple)
          mkdir dist "$name"
          cp -R "$EXECUTABLE" README.md CHANGELOG.md SECURITY.md LICENSE* docs examples "$name"
          "$EXECUTABLE" man "$name/man/man1"
          if [ "$RUNNER_OS" = Windows ]; then
            python -m zipfile --create "dist/$name.zip" "$name"
          else
            tar -czf "dist/$name.tar.gz" "$name"
          fi

      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist
          manylinux: "2_28"
          rust-toolchain: "1.100"
      - name: Test the wheel on Python 3.14
        run: &test-wheel |
          python -m pip install --no-index --find-links dist veilset
          python python/tests/smoke.py
          python scripts/check_command.py veilset
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - name: Test the wheel on Python 3.15
        run: *test-wheel

      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: dist/*
          if-no-files-found: error

  source:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.100 --profile minimal && rustup default 1.100
      - run: cargo package --locked
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v7
        with:
          name: source
          path: dist/*
          if-no-files-found: error
