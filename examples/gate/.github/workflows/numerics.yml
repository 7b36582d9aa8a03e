name: Numerics

on: [push, pull_request]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install gradlaw
        run: pip install pytest "$GRADLAW"
        env:
          # A repository variable: git+https://…@COMMIT, or the path of a checkout.
          GRADLAW: ${{ vars.GRADLAW_SOURCE }}
      - name: Compare with the lock
        run: >
          gradlaw gate py:backend:backend --lock numerics.lock
          --markdown "$GITHUB_STEP_SUMMARY" --junit reports/gate.xml --html reports/gate.html
      - name: Run the tests
        if: ${{ !cancelled() }}
        run: pytest --junitxml reports/tests.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: numerics
          path: reports
