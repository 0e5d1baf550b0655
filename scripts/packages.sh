# Shared by the install scripts.

has() { command -v "$1" >/dev/null; }

fail() {
    echo "error: $*" >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# install_package WHAT APT_PACKAGES BREW_PACKAGES
install_package() {
    echo "Installing $1" >&2
    # shellcheck disable=SC2086 # the lists are split on purpose
    if has apt-get && { [ "$(id -u)" = 0 ] || has sudo; }; then
        as_root apt-get update -qq || echo "warning: apt-get update failed; trying with the lists as they are" >&2
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $2 >&2
    elif has brew && [ -n "$3" ]; then
        brew install $3 >&2
    else
        fail "cannot install $1 without apt (as root or with sudo) or Homebrew. Install it and try again; Debian calls it: $2"
    fi
}
