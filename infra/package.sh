#!/usr/bin/env bash
# Builds the zip that a function app runs.
#
#   infra/package.sh [OUTPUT]     OUTPUT defaults to target/tidemark.zip
#
# TIDEMARK_BINARY names a binary to pack instead of building one.
set -euo pipefail

# Static, so the binary does not depend on the platform's glibc.
readonly TARGET=x86_64-unknown-linux-musl

fail() {
  echo "package.sh: $*" >&2
  exit 1
}

if [[ $# -gt 1 || ${1:-} == -* ]]; then
  echo "usage: [TIDEMARK_BINARY=FILE] infra/package.sh [OUTPUT]" >&2
  exit 2
fi

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
output=${1:-$root/target/tidemark.zip}
[[ ! -d $output ]] || fail "$output is a folder; name the zip file itself"
command -v zip >/dev/null || fail "zip is missing; install it (Debian, Ubuntu: apt install zip)"

# A subshell, so that relative paths from the caller keep their meaning.
build() (
  cd "$root"
  command -v cargo >/dev/null || fail "cargo is missing; install Rust, or set TIDEMARK_BINARY"
  [[ -d $(rustc --print sysroot)/lib/rustlib/$TARGET ]] ||
    fail "the Rust target $TARGET is missing; run: rustup target add $TARGET"
  # SQLite and OpenSSL are compiled from C.
  command -v "${CC_x86_64_unknown_linux_musl:-musl-gcc}" >/dev/null ||
    fail "musl-gcc is missing; install it (Debian, Ubuntu: apt install musl-tools)," \
      "or name a cross compiler in CC_x86_64_unknown_linux_musl"
  for program in perl make; do
    command -v "$program" >/dev/null || fail "$program is missing, and OpenSSL's build needs it; install it"
  done
  cargo build --release --locked --target "$TARGET" --target-dir "$root/target"
)

binary=${TIDEMARK_BINARY:-}
if [[ -z $binary ]]; then
  build
  binary=$root/target/$TARGET/release/tidemark
fi
[[ -f $binary ]] || fail "$binary is not a file"

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# The host looks for functions only in the folders right beside host.json.
mkdir "$stage/app"
cp -R "$root/host.json" "$root/functions/." "$stage/app"
install -m 755 "$binary" "$stage/app/tidemark"
chmod -R a+rX "$stage/app"

# A fresh archive, since zip would add to an old one and keep functions that are gone.
(cd "$stage/app" && zip -q -r -X "$stage/app.zip" .)
mkdir -p "$(dirname "$output")"
mv -f "$stage/app.zip" "$output"
echo "$output"
