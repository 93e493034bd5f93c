# shellcheck shell=bash
# Builds the manylinux wheel, which carries every library that it needs.

wheel_platform=manylinux_2_28_x86_64
# The sysroot is the oldest glibc that the tag allows, and this Python the oldest that the wheel serves.
wheel_tools=(sysroot_linux-64=2.28 gcc_impl_linux-64=14 gxx_impl_linux-64=14 python=3.11 pip
    llvmdev=22.1 xxhash=0.8 zlib=1.3 zstd-static=1.5 patchelf=0.19 cmake=3 ninja pkg-config)
# Exact, since a verdict under a budget of steps may change with Z3's version.
wheel_z3=4.13.3.0

wheel_toolchain=$PWD/build-wheel/toolchain
wheel_bundle=$PWD/build-wheel/bundle
wheel_sources=$PWD/build-wheel/sources

# keep_notice NAME FILE...
keep_notice() {
    install -D -m 644 -t "$wheel_bundle/licenses/$1" "${@:2}"
}

keep_toolchain_notices() {
    local pair unpacked files
    for pair in llvm:llvmdev xxhash:xxhash zlib:zlib zstd:zstd-static; do
        unpacked=$(python -c 'import json, sys; print(json.load(sys.stdin)["extracted_package_dir"])' \
            <"$(echo "$wheel_toolchain/conda-meta/${pair#*:}"-[0-9]*.json)")
        mapfile -t files < <(find "$unpacked/info/licenses" -type f)
        keep_notice "${pair%:*}" "${files[@]}"
    done
    keep_notice libstdc++ "$wheel_toolchain/share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION"
}

# Unpacks Debian's source packages, with lists of its own, so that it needs no root.
fetch_debian_sources() (
    mkdir -p "$wheel_sources/apt/partial"
    cd "$wheel_sources" || exit
    local apt=(-qq -o "Dir::Etc::SourceList=$PWD/apt.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$PWD/apt" -o "Dir::Cache=$PWD/apt" -o APT::Sandbox::User="$(id -un)")
    # shellcheck disable=SC2016 # These are apt's variables.
    apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' |
        sort -u >apt.list
    [[ -s apt.list ]] || die "the wheel is built on Debian, and apt lists none of its archives;" \
        "if this is Debian, run apt-get update"
    apt-get "${apt[@]}" update
    apt-get "${apt[@]}" source "$@" >/dev/null
)

# bundle_static NAME [CMAKE_OPTION...]
bundle_static() {
    local source=("$wheel_sources/$1"-*/)
    cmake -S "${source[0]}" -B "$wheel_sources/build-$1" -G Ninja -Wno-dev --log-level=ERROR \
        -DCMAKE_BUILD_TYPE=Release -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DBUILD_SHARED_LIBS=OFF \
        -DCMAKE_INSTALL_PREFIX="$wheel_bundle" -DCMAKE_INSTALL_LIBDIR=lib --no-warn-unused-cli \
        "${@:2}" >/dev/null
    cmake --build "$wheel_sources/build-$1" --target install >/dev/null
    keep_notice "$1" "${source[0]}/debian/copyright"
}

# libcsv is under the LGPL, so it stays a shared library that users can replace, and its source goes
# with its notice.
bundle_libcsv() {
    local source=("$wheel_sources"/libcsv-*/)
    "$CC" -O2 -shared -fPIC -I "${source[0]}" -Wl,-soname,libdimguard_csv.so \
        -o "$wheel_bundle/lib/libdimguard_csv.so" "${source[0]}/libcsv.c"
    cp "${source[0]}/csv.h" "$wheel_bundle/include"
    keep_notice libcsv "${source[0]}"/{debian/copyright,COPYING.LESSER,csv.h,libcsv.c}
}

# No package has Z3 as a static library. Its makers' shared one is given a name and symbols of our
# own, so that it neither serves nor is replaced by another Z3 in the process.
bundle_z3() {
    local package=$wheel_sources/z3 names=$wheel_sources/z3-names
    python -m pip install --quiet --no-deps --only-binary :all: --platform "$wheel_platform" \
        --platform manylinux2014_x86_64 --target "$package" "z3-solver==$wheel_z3"
    nm -D --defined-only "$package/z3/lib/libz3.so" | awk '{ print $3, "dimguard_" $3 }' >"$names"
    local library=$wheel_bundle/lib/libdimguard_z3.so
    patchelf --rename-dynamic-symbols "$names" --output "$library" "$package/z3/lib/libz3.so"
    patchelf --set-soname libdimguard_z3.so "$library"
    cp "$package"/z3/include/z3*.h "$wheel_bundle/include"
    sed -n 's/^Z3_/#define &/p' "$names" | cat - "$package/z3/include/z3.h" >"$wheel_bundle/include/z3.h"
    printf '%s\n' "Name: z3" "Description: Z3, renamed" "Version: $wheel_z3" \
        "Cflags: -I$wheel_bundle/include" "Libs: -L$wheel_bundle/lib -ldimguard_z3" \
        >"$wheel_bundle/lib/pkgconfig/z3.pc"
    keep_notice z3 /usr/share/doc/libz3-dev/copyright # That package has none.
}

# Gathers the toolchain and the libraries in build-wheel.
prepare_wheel() {
    has_apt || die "the wheel is built on Debian, whose source packages it uses"
    need_packages dpkg-dev libz3-dev
    local conda
    conda=$(find_conda) || die "this needs micromamba, mamba or conda, for conda-forge's toolchain"
    say "gathering the wheel's toolchain and libraries in build-wheel"
    rm -rf build-wheel
    "$conda" create -y -q -p "$wheel_toolchain" -c conda-forge "${wheel_tools[@]}" >&2
    # This compiler would have all that it links look for libraries in the toolchain's folder.
    sed -i "s|-rpath $wheel_toolchain/lib|-rpath-link $wheel_toolchain/lib|" "$("$CC" -print-file-name=specs)"
    # GNU libiconv's header, which LLVM's dependencies bring, would hide the C library's.
    rm -f "$wheel_toolchain/include/iconv.h"
    python -m pip install --quiet 'auditwheel>=6,<7' 'scikit-build-core>=0.11'
    keep_toolchain_notices
    fetch_debian_sources jansson libcsv libzip nanopb
    bundle_static jansson -DJANSSON_{BUILD_DOCS,EXAMPLES}=OFF -DJANSSON_WITHOUT_TESTS=ON
    bundle_static nanopb -Dnanopb_BUILD_GENERATOR=OFF -Dnanopb_PROTOC_PATH=/bin/false
    # NumPy's archives are stored or deflated, and never encrypted.
    bundle_static libzip -DENABLE_{BZIP2,GNUTLS,LZMA,MBEDTLS,OPENSSL,ZSTD}=OFF \
        -DBUILD_{DOC,EXAMPLES,OSSFUZZ,REGRESS,TOOLS}=OFF
    bundle_libcsv
    bundle_z3
}

# Leaves the wheel in dist, as the only one there.
build_wheel() (
    [[ $(uname -m) == x86_64 ]] || die "the wheel is built on x86-64"
    export PATH=$wheel_toolchain/bin:$PATH CC=$wheel_toolchain/bin/x86_64-conda-linux-gnu-gcc \
        CMAKE_PREFIX_PATH=$wheel_bundle:$wheel_toolchain CMAKE_BUILD_PARALLEL_LEVEL=$jobs \
        PIP_ROOT_USER_ACTION=ignore
    # They would lead the build to this system's libraries, or to a checkout's.
    unset CFLAGS CPATH LDFLAGS LD_LIBRARY_PATH LD_RUN_PATH LIBRARY_PATH PKG_CONFIG_PATH PYTHONPATH
    if ! cmp -s .ci/wheel.sh build-wheel/prepared; then
        prepare_wheel
        cp .ci/wheel.sh build-wheel/prepared
    fi
    say "building the wheel"
    rm -rf build-wheel/untagged dist/dimguard-*.whl
    python -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir build-wheel/untagged . \
        -C build-dir=build-wheel/build -C "cmake.define.DIMGUARD_BUNDLE=$wheel_bundle" \
        -C "cmake.define.LLVM_CONFIG=$wheel_toolchain/bin/llvm-config"
    auditwheel repair --plat "$wheel_platform" --only-plat --wheel-dir dist build-wheel/untagged/*.whl
)
