# The README's test command on each system. This workflow has not been run yet.
name: tests

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    env:
      PROGRAMS: ${{ matrix.system == 'windows-latest' && '.venv/Scripts' || '.venv/bin' }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - shell: bash
        run: python -m venv .venv && "$PROGRAMS/pip" install -q -e ".[test]" && "$PROGRAMS/pytest" -n auto
