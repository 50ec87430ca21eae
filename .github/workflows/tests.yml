name: tests
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-latest, tests: tests}
          # The service tests need bash, PostgreSQL and POSIX signals.
          - {os: macos-latest, tests: tests --ignore tests/service --ignore tests/compute}
          # These need no symbolic links, pipes or limits on memory.
          - os: windows-latest
            tests: >-
              tests/detectors tests/test_windows.py tests/data/test_layouts.py tests/data/test_tables.py
              tests/data/test_pixels.py tests/cleaning/test_clean.py tests/contract/test_surface.py
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: python -m pip install --editable ".[dev]"
      - run: python -m pytest ${{ matrix.tests }}
