#!/usr/bin/env bash
# Runs Python on an emulated Arm CPU that has SDOT, from Debian's packages. It needs apt, but not root.
#
#     tests/on_arm.sh -m pytest tests/contract
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
root=${ARM_ROOT:-$HOME/.cache/centroidal-arm}

unpack() { # architecture, then packages
    local state=$root/apt-$1
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    touch "$state/status"
    local apt=(apt-get -qq -o "APT::Architecture=$1" -o "APT::Architectures=$1" -o "Dir::Cache=$state"
        -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o APT::Sandbox::User="$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends -y "${@:2}"
    for package in "$state"/archives/*.deb; do dpkg-deb -x "$package" "$root/$1"; done
}

host=$(dpkg --print-architecture)
if [ ! -e "$root/ready" ]; then
    unpack "$host" qemu-user-static
    unpack arm64 python3-minimal libpython3-stdlib libstdc++6
    version=$(readlink "$root/arm64/usr/bin/python3")
    python3 -m pip install -q --no-compile --target "$root/packages" --only-binary :all: \
        --platform manylinux_2_28_aarch64 --python-version "${version#python}" \
        numba numpy joblib threadpoolctl tqdm hypothesis pytest
    touch "$root/ready"
fi
# The package is used where it lies, and needs only a record of its version.
mkdir -p "$root/packages/centroidal.dist-info"
printf 'Name: centroidal\nVersion: 0\n' >"$root/packages/centroidal.dist-info/METADATA"

# LLVM would read the host's /proc/cpuinfo, so it is told the CPU.
export NUMBA_CPU_NAME=neoverse-n1 NUMBA_CPU_FEATURES=+neon,+dotprod NUMBA_CACHE_DIR=$root/kernels
export PYTHONPATH=$project/src:$root/packages:$project/tests PYTHONHOME=$root/arm64/usr
exec "$root/$host/usr/bin/qemu-aarch64-static" -cpu neoverse-n1 -L "$root/arm64" \
    "$root/arm64/usr/bin/python3" "$@"
