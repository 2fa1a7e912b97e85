# A tag such as v0.3.0 publishes the packages and the image. It needs a trusted publisher for the
# environment "release" on the package index.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" pyproject.toml

  test:
    needs: version
    uses: ./.github/workflows/test.yml

  packages:
    needs: version
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates curl git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: ./run package
      - name: Try the wheel
        run: |
          python3 -m venv /tmp/trial
          /tmp/trial/bin/pip install dist/*manylinux*.whl tifffile
          /tmp/trial/bin/python examples/demo.py
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          # The other packages are the same from both.
          path: ${{ runner.arch == 'X64' && 'dist/*' || 'dist/*manylinux*' }}

  publish:
    needs: [test, packages]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1

  image:
    needs: [test, packages]
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
      - name: Build and push
        env:
          TOKEN: ${{ github.token }}
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker build -f docker/Dockerfile -t "$image" .
          docker build -f docker/Dockerfile -t "$image-nvidia" --target nvidia .
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$image"
          docker push "$image-nvidia"
