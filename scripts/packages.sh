# shellcheck shell=sh
# Sourced by the scripts that need Debian packages.

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# need_packages PACKAGE...: installs those that are missing, and says so. Elsewhere than on Debian
# and its relatives it names them, and leaves it to the build to find their equivalents.
need_packages() (
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt-get here; assuming that the equivalents of these are installed: $*" >&2
        return 0
    fi
    missing=
    for package; do
        case $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) in
        installed* | *" installed"*) ;;
        *) missing="$missing $package" ;;
        esac
    done
    [ -n "$missing" ] || return 0
    echo "Installing missing Debian packages:$missing" >&2
    # One unreachable source fails the update, though the others may have all that is needed.
    as_root apt-get update -qq >&2 || true
    # shellcheck disable=SC2086
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=120 $missing >/dev/null
)

# Debian starts a package's daemons as it installs them, unless policy-rc.d forbids it. A policy that
# the machine already has is its owner's choice.
need_packages_without_services() (
    policy=/usr/sbin/policy-rc.d
    if command -v apt-get >/dev/null && [ ! -e $policy ] && ! dpkg -s "$@" >/dev/null 2>&1; then
        trap 'as_root rm -f $policy' EXIT
        printf '#!/bin/sh\nexit 101\n' | as_root tee $policy >/dev/null
        as_root chmod +x $policy
    fi
    need_packages "$@"
)

need_test_packages() {
    need_packages build-essential cmake ninja-build pkg-config libhwloc-dev libjansson-dev \
        libxxhash-dev libdlpack-dev libsodium-dev libssl-dev libucx-dev libcmocka-dev \
        python3-pytest iproute2 nftables
}

# need_cuda FOLDER: puts nvcc on the PATH. Without one, NVIDIA's wheels are installed in FOLDER.
need_cuda() {
    ! command -v nvcc >/dev/null || return 0
    local toolkit=$1/nvidia/cu13
    if [ ! -e "$toolkit/lib64" ]; then
        need_packages python3-pip
        /usr/bin/python3 -m pip install --quiet --upgrade --root-user-action=ignore --target "$1" \
            'cuda-toolkit[nvcc,cccl]==13.0.*' nvidia-nccl-cu13
        cp "$1/nvidia/nccl/include/nccl.h" "$toolkit/include"
        ln -sf libcudart.so.13 "$toolkit/lib/libcudart.so"
        ln -s lib "$toolkit/lib64"
    fi
    PATH=$toolkit/bin:$PATH
}
