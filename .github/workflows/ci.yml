name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    runs-on: ubuntu-24.04
    # With empty caches, the run first builds the linter, the lab's image, etcd and containerd.
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          # The tools and the lab's programs are modules of their own.
          cache-dependency-path: |
            go.sum
            .ci/*/go.sum
            e2e/programs/*/go.sum

      # The image of the lab's hosts has owners and setuid files that only root can restore, so the cache holds an archive.
      - id: lab-cache
        uses: actions/cache@v4
        with:
          path: ${{ runner.temp }}/reckon-lab.tar
          key: reckon-lab-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('e2e/lab/**', 'e2e/programs/**') }}

      - name: Unpack the lab's cache
        if: steps.lab-cache.outputs.cache-hit == 'true'
        run: sudo tar -x --numeric-owner -C "$HOME" -f "$RUNNER_TEMP/reckon-lab.tar"

      # The lab needs root. Keeping HOME keeps the caches where the other steps expect them.
      - name: Lint and test
        run: sudo env "PATH=$PATH" "HOME=$HOME" .ci/run

      - name: Pack the lab's cache
        if: steps.lab-cache.outputs.cache-hit != 'true'
        run: sudo tar -c --numeric-owner -C "$HOME" -f "$RUNNER_TEMP/reckon-lab.tar" .cache/reckon-lab

      - name: Let the runner read Go's caches
        run: sudo chown -R "$(id -u):$(id -g)" "$(go env GOCACHE)" "$(go env GOMODCACHE)"
