name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        # 3.11 gets the oldest JAX that pyproject.toml admits, since no later one supports it.
        # 3 is the newest Python, and gets the newest JAX.
        python: ["3.11", "3"]
    runs-on: ubuntu-latest
    # Debian, as root, where .ci/run installs Chromium for the browser tests.
    container: python:${{ matrix.python }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: .ci/run
