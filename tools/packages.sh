# shellcheck shell=bash
# The Debian packages that each job needs beside GCC and CMake, and a function that installs those that are missing.

# shellcheck disable=SC2034  # The scripts that source this file use the lists.
{
  library_packages=(ninja-build ccache libfmt-dev libhwy-dev libdnnl-dev libopenblas-openmp-dev
    nlohmann-json3-dev zlib1g-dev libzip-dev libdlpack-dev)
  example_packages=(libcli11-dev libutf8proc-dev)
  declare -A data_package=([fashion_mnist]=dataset-fashion-mnist [convnet]=dataset-fashion-mnist [gpt]=fortunes
    [word_vectors]=wordnet-base)
  test_packages=(catch2 libboost-context-dev)
  lint_packages=(git jq clang-format-22 clang-tidy-22 libomp-22-dev libclang-rt-22-dev shellcheck python3-venv)
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt. The build needs its equivalents of these Debian packages: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  echo "Installing with apt: ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}
