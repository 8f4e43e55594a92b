#!/bin/sh
# Sets a checkout up. Each step is skipped where it is already done.
#   setup.sh        .venv, with the package
#   setup.sh test   also what the tests need: Debian packages, the dev tools and Rockchip's converter
set -eu
cd "$(dirname "$0")/.."

TEST_PACKAGES="binutils cmake g++ gcc make ocl-icd-libopencl1 oclgrind pocl-opencl-icd qemu-user
    libc6-arm64-cross libc6-armhf-cross libstdc++6-arm64-cross libstdc++6-armhf-cross"

install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "setup.sh: no apt-get here. Install your system's equivalents of:" "$@" >&2
        return
    fi
    missing=""
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q "ok installed" || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    # shellcheck disable=SC2086
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
}

python=${PYTHON:-python3}
"$python" -c "import ensurepip" 2>/dev/null || install_packages python3 python3-venv
[ -x .venv/bin/pip ] || "$python" -m venv .venv

extras=""
if [ "${1:-}" = test ]; then
    extras="[dev]"
    # shellcheck disable=SC2086
    install_packages $TEST_PACKAGES
fi

stamp=".venv/installed-${1:-package}"
if ! cmp -s pyproject.toml "$stamp"; then
    .venv/bin/pip install --quiet --disable-pip-version-check --editable ".$extras"
    cp pyproject.toml "$stamp"
fi

[ -z "$extras" ] || .venv/bin/rknn-sobel convert --setup >/dev/null
