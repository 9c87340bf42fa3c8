name: Test
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
        python: ["3.11", "3.12", "3.13", "3.14"]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - if: runner.os == 'Linux'
        run: >
          sudo apt-get update && sudo apt-get install -y xvfb xdotool libgl1 libgl1-mesa-dri libglu1-mesa
          libportaudio2 libasound2-plugins pulseaudio pulseaudio-utils
      - run: python -m pip install -c constraints.txt -e ".[dev]"
      # The reference data is not public, so the tests that need it skip here.
      - run: python -m pytest
      - run: ruff check .
      - run: ruff format --check .
      - if: runner.os == 'Linux' && matrix.python == '3.11'
        run: mypy && lint-imports && python docs/generate.py --check && sphinx-build -q -W docs site
      - run: python .ci/check_installs.py
