name: Test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    # It has Docker, in which tests/run starts SQL Server 2022, and bicep, shellcheck and Chrome.
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: rustup update stable
      - run: tests/lint
      - run: tests/run
        env:
          TIDEMARK_TEST_REQUIRE: azurite tsql restart python shell browser
