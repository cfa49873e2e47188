# shellcheck shell=bash
# Sourced by the other scripts. Moves to the project's root, and installs Debian or Ubuntu packages.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1

# Installs those of the named packages that are missing. Where it cannot, it says what to install.
need() {
  local missing=() package as_root=()
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here. If this step fails, install your system's equivalents of: $*" >&2
    return 0
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  echo "Installing: ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
  # Debian starts a server when it is installed. The tests and benchmarks run their own, on loopback.
  for package in "${missing[@]}"; do
    if [[ -d /run/systemd/system && $package =~ ^(redis-server|redis-sentinel|prometheus|nginx|haproxy) ]]; then
      "${as_root[@]}" systemctl disable --now --quiet "${BASH_REMATCH[1]}"
    fi
  done
}

need_build_tools() {
  # Debian 12's unversioned Boost is too old; later releases have no 1.81.
  local boost=""
  if grep -qsE '^VERSION_CODENAME=bookworm' /etc/os-release; then boost=1.81; fi
  need g++ cmake ninja-build pkg-config ca-certificates tzdata \
    "libboost$boost-dev" "libboost-json$boost-dev" "libboost-url$boost-dev" \
    libssl-dev libyaml-cpp-dev prometheus-cpp-dev libcli11-dev libfmt-dev libsqlite3-dev libhiredis-dev \
    libcctz-dev libre2-dev zlib1g-dev libbrotli-dev libzstd-dev libjs-chart.js
}

# Usage: build PRESET [TARGET...]
build() {
  local preset=$1
  shift
  cmake --preset "$preset" --log-level=WARNING "-DPENSTOCK_WERROR=${PENSTOCK_WERROR:-OFF}" >/dev/null
  cmake --build --preset "$preset" --parallel "$(nproc)" --target "$@" >&2
}
