#!/bin/sh
# Unpacks Debian's arm64 Python, NumPy, cffi and PoCL into a folder, for qemu to use as a root.
# It needs no root rights, and apt keeps its lists and downloads in a temporary folder.
set -eu

usage() {
    cat <<TEXT
usage: $0 [--no-opencl] [--rknnlite] [--mirror URL] [--suite NAME] FOLDER

  --no-opencl    leave out PoCL and LLVM, which are most of the size
  --rknnlite     add Rockchip's RKNNLite with pip; its licence is Rockchip's
  --mirror URL   a Debian mirror (default: the one that this machine uses)
  --suite NAME   a Debian release (default: this machine's)
TEXT
}

die() {
    printf '%s: %s\n' "${0##*/}" "$2" >&2
    exit "$1"
}

opencl=yes rknnlite=no mirror='' suite='' target=''
while [ $# -gt 0 ]; do
    case $1 in
        --no-opencl) opencl=no ;;
        --rknnlite) rknnlite=yes ;;
        --mirror | --suite)
            [ $# -gt 1 ] || die 2 "$1 needs a value. See: $0 --help"
            if [ "$1" = --mirror ]; then mirror=$2; else suite=$2; fi
            shift
            ;;
        -h | --help) usage && exit 0 ;;
        -*) die 2 "unknown option $1. See: $0 --help" ;;
        *) [ -z "$target" ] || die 2 "name one folder. See: $0 --help"; target=$1 ;;
    esac
    shift
done
[ -n "$target" ] || die 2 "name the folder to make. See: $0 --help"
[ ! -e "$target" ] || die 2 "$target exists. Remove it, or name another folder."
for tool in apt-get dpkg-deb; do
    command -v $tool >/dev/null || die 1 "$tool is missing. Run this on Debian, or in a Debian container."
done
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
[ -e $keyring ] || die 1 "Debian's keys are missing. Run: sudo apt install debian-archive-keyring"

if [ -z "$suite" ]; then
    # shellcheck disable=SC1091
    suite=$(. /etc/os-release && [ "$ID" = debian ] && echo "${VERSION_CODENAME:-}") ||
        die 2 "this machine is not Debian. Give --mirror and --suite."
fi
if [ -z "$mirror" ]; then
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
        "Release: $suite" 'Component: main' 'Identifier: Packages' | head -n 1)
    [ -n "$mirror" ] || die 2 "apt has no source for $suite here. Give --mirror."
fi

# Beside the target, so that the finished root appears by one rename.
target=$(realpath -m -- "$target")
mkdir -p "${target%/*}/" || die 2 "$target cannot be made. Name another folder."
work=$(mktemp -d "$target.part.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM HUP
root=$work/root
log=$(mktemp -t make-arm64-root.XXXXXX.log)

logged() {
    "$@" >>"$log" 2>&1 || die 1 "$step failed: $(tail -n 1 "$log"). The full log is $log."
}

# The machine's settings stay, for its proxy. Its hooks go: they would clean the machine's own cache.
private_apt() {
    apt-get -c "$work/apt.conf" -q -y \
        -o Dir::State="$work/state" -o Dir::State::status="$work/state/status" \
        -o Dir::Cache="$work/cache" -o Dir::Log="$work/state" \
        -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts="$work/empty" \
        -o Dir::Etc::Preferences=/dev/null -o Dir::Etc::PreferencesParts="$work/empty" "$@"
}

mkdir -p "$work/state/lists/partial" "$work/cache/archives/partial" "$work/empty" "$root/usr/lib"
: >"$work/state/status"
echo "deb [arch=arm64 signed-by=$keyring] $mirror $suite main" >"$work/sources.list"
cat >"$work/apt.conf" <<TEXT
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Architectures;
#clear APT::Default-Release;
#clear DPkg;
APT::Architecture "arm64";
APT::Architectures { "arm64"; };
APT::Install-Recommends "false";
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
TEXT

# The last three are what RKNNLite imports. libpython3-dev is the only name for libpython without a version.
packages='libstdc++6 python3 libpython3-dev python3-numpy python3-cffi'
packages="$packages python3-psutil python3-ruamel.yaml python3-pkg-resources"
[ $opencl = no ] || packages="$packages pocl-opencl-icd ocl-icd-libopencl1 binutils"

echo "Downloading arm64 packages of Debian $suite"
step='reading the package lists' && logged private_apt --error-on=any update
# shellcheck disable=SC2086
step='the download' && logged private_apt install --download-only $packages

echo "Unpacking"
ln -s usr/lib "$root/lib"
step=unpacking
for package in "$work"/cache/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" >"$work/files.tar" || die 1 "$package cannot be unpacked. Run this again."
    logged tar -xf "$work/files.tar" -C "$root" --keep-directory-symlink --no-same-owner \
        --exclude=./usr/share/doc --exclude=./usr/share/man --exclude=./usr/share/locale
done

# The kernel follows an absolute link from the machine's root, not from this one.
find "$root" -type l -lname '/*' | while IFS= read -r link; do
    ln -sfnr "$root$(readlink "$link")" "$link"
done

# What the packages' own install scripts would have done.
libraries=$root/usr/lib/aarch64-linux-gnu
ln -s blas/libblas.so.3 lapack/liblapack.so.3 "$libraries/"

# PoCL links each kernel by starting ld, and the kernel cannot start an arm64 program by itself.
if [ $opencl = yes ]; then
    mkdir "$root/tools"
    cat >"$root/tools/ld" <<'TEXT'
#!/bin/sh
root=$(dirname "$(dirname "$(readlink -f "$0")")")
qemu=$(command -v qemu-aarch64 || command -v qemu-aarch64-static)
exec "$qemu" -L "$root" "$root/usr/bin/aarch64-linux-gnu-ld.bfd" --sysroot="$root" "$@"
TEXT
    chmod +x "$root/tools/ld"
fi

if [ $rknnlite = yes ]; then
    echo "Adding RKNNLite"
    version=$(readlink "$root/usr/bin/python3")
    step='pip' && logged python3 -m pip install --no-deps --no-compile --only-binary :all: \
        --platform manylinux2014_aarch64 --python-version "${version#python}" \
        --target "$work/lite" rknn-toolkit-lite2
    cp -R "$work/lite/." "$root/usr/lib/python3/dist-packages/"
fi

mv -T "$root" "$target"
rm -f "$log"
echo "Done. To use it: export RKNN_SOBEL_SYSROOT='$target'"
