# shellcheck shell=bash disable=SC2154
# Sourced by .ci/run: the stages for the oldest glibc that allmesh supports, and for musl.

# test_on_libc NAME PREFIX LOADER CMAKE_OPTION...: builds the library against the libraries in
# PREFIX, with $CC, $CFLAGS and $LDFLAGS, and runs its tests of one host.
test_on_libc() {
    export PKG_CONFIG_LIBDIR=$2/lib/pkgconfig
    # An RPATH, unlike a RUNPATH, also serves the libraries' own needs and dlopen.
    export LDFLAGS="${LDFLAGS-} -Wl,--dynamic-linker=$3,--disable-new-dtags,-rpath,$2/lib"
    configure "$1" -DCMAKE_BUILD_TYPE=None -DALLMESH_VECTOR_KERNELS=OFF -DALLMESH_UCX=OFF \
        -DALLMESH_TLS=OFF -DALLMESH_DLPACK=OFF -DALLMESH_PROGRAM=OFF -DALLMESH_EXAMPLES=OFF \
        "-DCMAKE_C_COMPILER_LAUNCHER=$(kernel_reuser)"
    cmake --build "$work/$1" --parallel "$(nproc)"
    check_loads_only_from "$work/$1/bin/test_bootstrap_single_host" "$2" "$3"
    # What the other tests of the network need of libc, those of joining need too. The tests
    # of devices and collectives that are left out only add shapes and types to the others.
    build_and_test "$1" --exclude-regex \
        '^(net|fuzz|sim)/|^random$|^device/(tensors|ragged)|^coll/(tensors|reductions)'
}

# check_loads_only_from PROGRAM PREFIX LOADER: the host's own libc must not slip in.
check_loads_only_from() {
    readelf --program-headers "$1" | grep -qF "interpreter: $3]"
    loaded=$("$3" --list "$1")
    echo "$loaded"
    if grep -vF -e "$2/" -e "$3" -e linux-vdso <<<"$loaded"; then
        echo "$1 loads those libraries from outside $2" >&2
        return 1
    fi
}

stage_glibc() {
    prefix=$work/glibc-prefix
    if [ "$(uname -m)" != x86_64 ]; then
        echo "The stage glibc has a sysroot only for x86-64." >&2
        return 1
    elif [ ! -e "$prefix/complete" ] && ! command -v micromamba >/dev/null; then
        echo "The stage glibc needs micromamba on the PATH, to install conda-forge's glibc 2.28." >&2
        return 1
    elif [ ! -e "$prefix/complete" ]; then
        micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
            sysroot_linux-64=2.28 cmocka jansson libsodium xxhash
        touch "$prefix/complete"
    fi
    sysroot=$prefix/x86_64-conda-linux-gnu/sysroot
    # Without -B, GCC looks in the host's folders first.
    export CC=gcc CFLAGS="-O1 --sysroot=$sysroot -B$sysroot/usr/lib64"
    export LDFLAGS=-Wl,-rpath,$sysroot/lib64,-rpath-link,$sysroot/lib64
    test_on_libc glibc "$prefix" "$sysroot/lib64/ld-linux-x86-64.so.2"
}

# need_sources FOLDER PACKAGE...: the upstream source of each Debian package, in FOLDER/PACKAGE.
# With package lists of its own, this leaves the system's apt settings alone.
need_sources() (
    folder=$1
    shift
    echo "Unpacking the sources of Debian's $* in $folder" >&2
    mkdir -p "$folder/apt/lists/partial"
    cd "$folder/apt"
    # shellcheck disable=SC2016
    apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) main' |
        grep -E '/debian/ ' | sort -u >sources.list
    apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD")
    "${apt[@]}" update || true # one unreachable source need not matter
    "${apt[@]}" source --download-only --tar-only "$@"
    for package; do
        mkdir -p "../$package"
        tar --extract --strip-components=1 --file "$package"_*.orig.tar.?z --directory "../$package"
    done
)

# build_for_musl PREFIX: what allmesh and its tests link, as Debian has no binaries of them for musl.
build_for_musl() (
    prefix=$1
    need_sources "$prefix/src" cmocka jansson libsodium xxhash
    cd "$prefix/src"
    with_cmake() {
        cmake -S "$1" -B "$1/built" -G Ninja -Wno-deprecated -Wno-dev -DCMAKE_INSTALL_LIBDIR=lib \
            -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_C_FLAGS="-fPIC -w" -DCMAKE_BUILD_TYPE=None "${@:2}"
        cmake --build "$1/built" --target install
    } >>log
    with_cmake cmocka -DWITH_EXAMPLES=OFF
    with_cmake jansson -DJANSSON_BUILD_DOCS=OFF -DJANSSON_EXAMPLES=OFF -DJANSSON_WITHOUT_TESTS=ON
    with_cmake xxhash/cmake_unofficial -DXXHASH_BUILD_XXHSUM=OFF

    # One command compiles libsodium's portable code in a tenth of the time that libtool takes.
    cp -r libsodium/src/libsodium/include/sodium{,.h} "$prefix/include"
    cp libsodium/builds/msvc/version.h "$prefix/include/sodium"
    find libsodium/src/libsodium -name '*.c' -exec "$CC" -shared -fPIC -w -DCONFIGURED -DHAVE_PTHREAD \
        -I"$prefix/include/sodium" -Wl,-soname,libsodium.so -o "$prefix/lib/libsodium.so" {} +
    printf '%s\n' 'Name: libsodium' 'Description: For musl' 'Version: 1' "Cflags: -I$prefix/include" \
        "Libs: -L$prefix/lib -lsodium" >"$prefix/lib/pkgconfig/libsodium.pc"

    # The kernel's headers serve any libc, but musl-gcc does not look where Debian keeps them.
    ln -sf /usr/include/{linux,asm-generic,"$(gcc -print-multiarch)/asm"} "$prefix/include"
    touch "$prefix/complete"
)

stage_musl() {
    need_test_packages
    need_packages musl-tools xz-utils
    prefix=$work/musl-prefix
    export CC=musl-gcc
    [ -e "$prefix/complete" ] || build_for_musl "$prefix"
    export CFLAGS="-O1 -isystem $prefix/include"
    test_on_libc musl "$prefix" "/lib/ld-musl-$(uname -m).so.1"
}
