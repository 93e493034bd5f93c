# shellcheck shell=bash
# Installs what a command of ./dev lacks: system packages, Python environments and PyTorch.

llvm_versions=(22 21 20 19)
build_packages=(build-essential cmake ninja-build pkg-config
    libcmocka-dev libcsv-dev libjansson-dev libnanopb-dev libxxhash-dev libz3-dev libzip-dev z3)
pytorch_packages=(python=3.13 pytorch-cpu=2.14.1 pip)
oldest_pytorch_packages=(python=3.13 pytorch-cpu=2.10.0 pip)
torch_environment=.venv-torch

say() { printf 'dev: %s\n' "$*" >&2; }
die() { say "$@"; exit 1; }
has() { command -v "$1" >/dev/null; }
has_apt() { has apt-get && has dpkg-query; }
is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

can_install() { ((EUID == 0)) || { has sudo && sudo true; }; }

apt_get() {
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0 "$@" >&2
}

refresh_apt() {
    [[ -z ${apt_is_fresh:-} ]] || return 0
    apt_get update || say "some package lists could not be refreshed"
    apt_is_fresh=yes
}

# Prints those of the packages that are not installed.
missing_packages() {
    local package
    for package; do
        is_installed "$package" || echo "$package"
    done
}

need_packages() {
    has_apt || return 0
    local missing
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    can_install || die "this needs packages that only root can install. As root, run:" \
        $'\n    '"apt-get update && apt-get install --no-install-recommends ${missing[*]}"
    say "installing ${missing[*]}"
    refresh_apt
    apt_get install -y --no-install-recommends "${missing[@]}" ||
        die "apt could not install them; its reason is above"
}

has_llvm() {
    local version
    for version in "${llvm_versions[@]}"; do
        ! is_installed "llvm-$version-dev" || return 0
    done
    return 1
}

newest_llvm_offered() {
    local version
    for version in "${llvm_versions[@]}"; do
        if [[ $(LC_ALL=C apt-cache policy "llvm-$version-dev") == *"Candidate: "[0-9]* ]]; then
            echo "llvm-$version-dev"
            return
        fi
    done
    die "apt offers no LLVM from 19 to 22; https://apt.llvm.org has them"
}

# All that building, the demo and the everyday tests need, at once, so that root is needed once.
need_toolchain() {
    has_apt || return 0
    local wanted=("${build_packages[@]}") missing
    has python3-config || wanted+=(python3-dev)
    python3 -c 'import ensurepip' 2>/dev/null || wanted+=(python3-venv)
    mapfile -t missing < <(missing_packages "${wanted[@]}")
    has_llvm || missing+=(LLVM)
    ((${#missing[@]})) || return 0
    can_install || die "these are missing, and only root can install them: ${missing[*]}" \
        $'\n'"Run this once as root, and then your command again:"$'\n    '"$(printf %q "$PWD/dev") setup"
    if ! has_llvm; then
        refresh_apt
        wanted+=("$(newest_llvm_offered)")
    fi
    need_packages "${wanted[@]}"
}

say_what_to_get() {
    has_apt || say "without apt nothing was installed. Get a C and a C++ compiler, CMake 3.20," \
        "Ninja, pkg-config, LLVM 19 to 22, Z3, Jansson, nanopb, xxHash, libzip, libcsv and CMocka," \
        "each with its headers"
    exit 1
}

# install_requirements ENVIRONMENT [FILE...], unless the files are there as they stand.
install_requirements() {
    local list stamp
    for list in "${@:2}"; do
        stamp=$1/installed-${list//\//-}
        cmp -s "$list" "$stamp" && continue
        say "installing $list into $1"
        "$1/bin/python" -m pip install --quiet --disable-pip-version-check -r "$list"
        cp "$list" "$stamp"
    done
}

# Installs the requirement files into .venv, and puts its programs first on the path.
need_python() {
    if ! .venv/bin/python -m pip --version &>/dev/null; then
        python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
        python3 -m venv --clear .venv || die "Python 3.11 or later is needed, with its venv module"
    fi
    install_requirements .venv "$@"
    PATH=$PWD/.venv/bin:$PATH
}

find_conda() { command -v micromamba || command -v mamba || command -v conda; }

# Makes $torch_environment. PyPI's PyTorch is a CUDA build of several gigabytes, so it comes from
# conda-forge, or else is the one that python3 already has.
make_pytorch_environment() {
    local tool
    rm -rf "$torch_environment"
    if tool=$(find_conda); then
        say "installing conda-forge's pytorch-cpu into $torch_environment, with $tool"
        "$tool" create -y -q -p "$PWD/$torch_environment" -c conda-forge "${pytorch_packages[@]}" >&2
        return
    fi
    python3 -c 'import torch' 2>/dev/null ||
        die "this needs PyTorch. Install micromamba, mamba or conda (the Mamba project's manual" \
            "has the steps), or set DIMGUARD_TORCH_PYTHON to an interpreter that has PyTorch"
    say "making $torch_environment, with the PyTorch that python3 has"
    python3 -m venv "$torch_environment"
    local site='import sysconfig; print(sysconfig.get_path("purelib"))'
    python3 -c 'import pathlib, torch; print(pathlib.Path(torch.__file__).parents[1])' \
        >"$("$torch_environment/bin/python" -c "$site")/pytorch.pth"
}

# Sets torch_python to an interpreter with PyTorch's CPU build and the requirement files.
# DIMGUARD_TORCH_PYTHON names one to use instead, into which nothing is installed.
need_pytorch() {
    torch_python=${DIMGUARD_TORCH_PYTHON:-$PWD/$torch_environment/bin/python}
    [[ -z ${DIMGUARD_TORCH_PYTHON:-} ]] || return 0
    if [[ ! -f $torch_environment/installed ]]; then
        make_pytorch_environment
        touch "$torch_environment/installed"
    fi
    install_requirements "$torch_environment" "$@"
}
