name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-14, macos-15-intel, windows-2022]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Build the wheel for Linux, and the source distribution
        if: runner.os == 'Linux'
        run: packaging/build
      - name: Build the wheel
        if: runner.os != 'Linux'
        run: pip wheel --no-deps --wheel-dir dist .
      - name: Build the command
        run: |
          cargo build --locked --release
          mkdir marlinc
          cp -r README.md LICENSE-* docs examples marlinc
          cp "target/release/marlinc${{ runner.os == 'Windows' && '.exe' || '' }}" marlinc
          tar -czf "dist/marlinc-$RUNNER_OS-$RUNNER_ARCH.tar.gz" marlinc
      - name: Train the network with both
        run: |
          pip install dist/*.whl
          python -m marlin run examples/dnn.marlin
          marlinc/marlinc run examples/dnn.marlin
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist

  extension:
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
      - run: npm ci && npm test && npm run package
        working-directory: editors/vscode
      - uses: actions/upload-artifact@v4
        with:
          name: extension
          path: editors/vscode/marlin.vsix

  draft:
    if: github.ref_type == 'tag'
    needs: [build, extension]
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: built
      - name: Draft the release
        # Both Linux runners build the source distribution, and the later copy stays.
        run: |
          mkdir dist
          for folder in built/*; do cp "$folder"/* dist; done
          gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
