# The set-up that scripts/byleave, scripts/test and .ci/run share. When all is there, it installs and asks nothing.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
missing=()

fail() {
    echo "$*" >&2
    exit 1
}

# need PROGRAM PACKAGE...: the Debian packages, unless the program is there, wherever it came from.
need() {
    command -v "$1" >/dev/null || missing+=("${@:2}")
}

install_missing() {
    ((${#missing[@]})) || return 0
    local as_root=() install=(apt-get install -y -qq --no-install-recommends "${missing[@]}")
    local by_hand="As root, run this, then try again: apt-get update && ${install[*]}"
    command -v apt-get >/dev/null || fail "Install what Debian calls ${missing[*]}, then try again."
    if ((EUID != 0)); then
        command -v sudo >/dev/null || fail "Packages are missing, and there is no sudo. $by_hand"
        as_root=(sudo)
    fi
    echo "Installing ${missing[*]}" >&2
    # One source that is out of reach fails the update, though the others may have all that is needed.
    "${as_root[@]}" sh -c 'apt-get update -qq; DEBIAN_FRONTEND=noninteractive "$@"' sh "${install[@]}" </dev/null >&2 ||
        fail "The packages could not be installed. $by_hand"
    missing=()
}

need_for_byleave() {
    need git git
    need python3 python3
    [[ $(PATH=$PATH:/sbin ldconfig -p) == *libseccomp.so.2* ]] || missing+=(libseccomp2)
    if ! command -v uv >/dev/null && [[ ! -x $root/.venv/bin/uv ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    fi
}

need_for_tests() {
    need cargo cargo
    need chromium chromium
    need curl curl
    need gcc gcc libc6-dev
    need gpg gnupg
    need make make
    need node nodejs
    need npm npm
    need rg ripgrep
    need ssh-agent openssh-client
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
    python3 -c 'import ensurepip' 2>/dev/null || [[ ${missing[*]} == *python3-venv* ]] || missing+=(python3-venv)
}

# make_venv [GROUP]: .venv with this checkout, uv and a group of dependencies, at the pinned versions.
make_venv() (
    cd "$root" || exit
    stamp=.venv/${1:-byleave}.stamp
    wanted="$root $(cat pyproject.toml constraints.txt | sha256sum)"
    [[ -x .venv/bin/python && -f $stamp && $(<"$stamp") == "$wanted" ]] && exit
    echo "Installing Python packages in $root/.venv" >&2
    if ! uv=$(PATH=$root/.venv/bin:$PATH command -v uv); then
        tools=$(mktemp -d)
        trap 'rm -rf "$tools"' EXIT
        python3 -m venv "$tools"
        "$tools/bin/pip" install --quiet --constraint constraints.txt uv
        uv=$tools/bin/uv
    fi
    if [[ ! -x .venv/bin/python ]]; then
        # The distribution's Python, if it is new enough, is an optimised build.
        PATH=/usr/bin:$PATH "$uv" venv --quiet --allow-existing --python-preference system .venv
    fi
    "$uv" pip install --quiet --compile-bytecode --python .venv --constraints constraints.txt \
        --editable . uv ${1:+--group "$1"}
    echo "$wanted" >"$stamp"
) </dev/null >&2
