# shellcheck shell=bash
# Sourced by the other scripts. It moves to the top of the repository.

if [[ ${MYSQLD:-} == [!/]*/* ]]; then MYSQLD=$PWD/$MYSQLD; fi
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
target_dir=${CARGO_TARGET_DIR:-$PWD/target}

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

apt_get() {
    local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@")
    if ((EUID == 0)); then
        "${command[@]}"
    elif has sudo; then
        sudo "${command[@]}"
    else
        fail "There is no sudo here. As root, run: apt-get $*"
    fi
}

apt_install() {
    echo "Installing $*" >&2
    # One broken source fails the update, and the packages may well come from another.
    if ((EUID == 0)) || has sudo; then apt_get update || true; fi
    # Never at the price of a package that is there, such as MySQL's own client.
    apt_get install -y --no-install-recommends --no-remove "$@" >/dev/null
}

need_rust() {
    has cargo || fail "cargo is not on PATH. Install Rust: https://rustup.rs"
    has cc && return
    has apt-get || fail "Building Sluice takes a C compiler. Install gcc or clang."
    apt_install gcc libc6-dev
}

need_browser() {
    has "${CHROMIUM:-chromium}" && return
    has apt-get || fail "The status page's tests need a browser. Set CHROMIUM to Chromium or Chrome."
    apt_install chromium
}

# Exports LIBFAKETIME, the library that gives a test server another clock.
need_libfaketime() {
    LIBFAKETIME=${LIBFAKETIME:-$(find_libfaketime)}
    if [[ -z $LIBFAKETIME ]]; then
        has apt-get || fail "The clock tests need libfaketime. Set LIBFAKETIME to libfaketimeMT.so.1."
        apt_install libfaketime
        LIBFAKETIME=$(find_libfaketime)
    fi
    export LIBFAKETIME
}

find_libfaketime() {
    find /usr/lib /usr/lib64 -maxdepth 3 -name libfaketimeMT.so.1 -print -quit 2>/dev/null || true
}

find_program() {
    PATH=$PATH:/usr/sbin:/usr/libexec command -v "$1"
}

need_program() {
    find_program "$1" >/dev/null && return
    has apt-get || fail "Found no $1. Install the package $2."
    apt_install "$2"
}

need_venv() {
    need_program python3 python3
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
    "$1/bin/pip" --version >/dev/null 2>&1 || python3 -m venv --clear "$1"
}

# Exports PYTHON, which has redis-py. Debian's own package is too old to speak RESP3.
need_redis_clients() {
    need_program redis-cli redis-tools
    if [[ -z ${PYTHON:-} ]]; then
        need_venv "$target_dir/python"
        PYTHON=$target_dir/python/bin/python
        "$PYTHON" -m pip install --quiet --disable-pip-version-check \
            --requirement tests/proxy/redis/requirements.txt
    fi
    export PYTHON
}

# The -core packages are mariadb-server's programs without its system service and data folder.
install_mariadb() {
    has apt-get || fail \
        "Found no mysqld or mariadbd. Install MySQL 8 or later, or MariaDB 10.11 or later:" \
        "  macOS:   brew install mariadb" \
        "  Fedora:  sudo dnf install mariadb-server" \
        "  Arch:    sudo pacman -S mariadb" \
        "If it is installed but not on PATH, set MYSQLD to the server's path."
    # Older releases have the version in the package's name, so these are apt patterns.
    apt_install '^mariadb-server-core(-[0-9.]+)?$' '^mariadb-client-core(-[0-9.]+)?$'
}

# Ubuntu's AppArmor profile ties the program at /usr/sbin to the system's data folder.
# The scratch servers run from a copy, and the profile and the system's server stay as they are.
copy_if_confined() {
    local real name copy=$target_dir/mysqld
    [[ $(cat /sys/module/apparmor/parameters/enabled 2>/dev/null) == Y ]] || return 0
    real=$(readlink -f "$MYSQLD")
    name=${real##*/}
    [[ $real == /usr/sbin/* ]] || return 0
    grep -qs '^[^#]*{' "/etc/apparmor.d/usr.sbin.$name" "/etc/apparmor.d/$name" || return 0
    echo "AppArmor keeps $real out of scratch folders, so a copy in $copy runs instead." >&2
    mkdir -p "$copy/sbin"
    cmp -s "$real" "$copy/sbin/$name" || cp -f "$real" "$copy/sbin/$name"
    # The server finds its libraries and messages relative to itself.
    ln -sfn /usr/lib "$copy/lib"
    ln -sfn /usr/share "$copy/share"
    MYSQLD=$copy/sbin/$name
}

# Exports MYSQLD as a full path, installing a server if there is none.
need_server() {
    local given=${MYSQLD:-}
    if [[ -n $given ]]; then
        MYSQLD=$(find_program "$given") || fail "MYSQLD is $given, which is not a program."
    elif ! MYSQLD=$(find_program mysqld || find_program mariadbd); then
        install_mariadb
        MYSQLD=$(find_program mariadbd)
    fi
    copy_if_confined
    export MYSQLD
}
