name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          # The last version is the default one.
          python-version: |
            3.15
            3.14
      - run: rustup toolchain install 1.100 --component clippy,rustfmt && rustup default 1.100
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends qemu-user
      - uses: taiki-e/install-action@v2
        with:
          tool: cargo-deny
      - run: .ci/run

  # The `test` job runs these tests under qemu; this one runs them on hardware.
  arm:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.100 && rustup default 1.100
      - run: cargo test --package veilset-kernels --lib --locked

  build:
    uses: ./.github/workflows/build.yml
