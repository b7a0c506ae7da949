name: Wheels

on:
  release:
    types: [published]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: make wheels
      - uses: actions/upload-artifact@v7
        with:
          name: wheels
          path: dist/*.whl

  try:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, tag: linux*x86_64 }
          - { os: ubuntu-24.04-arm, tag: linux*aarch64 }
          - { os: macos-15-intel, tag: macosx*x86_64 }
          - { os: macos-latest, tag: macosx*arm64 }
          - { os: windows-latest, tag: win_amd64 }
          - { os: windows-11-arm, tag: win_arm64 }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v8
        with:
          name: wheels
          path: dist
      - run: python -m pip install dist/*${{ matrix.tag }}.whl
      - run: python .ci/try_wheel.py

  attach:
    if: github.event_name == 'release'
    needs: try
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: wheels
          path: dist
      - run: gh release upload "$GITHUB_REF_NAME" dist/*.whl --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
