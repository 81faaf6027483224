#!/usr/bin/env bash
# Rolls a table back through the HTTP API. Without --execute it only prints the plan.
#
#   TIDEMARK_URL=https://app TIDEMARK_KEY=... examples/rollback.sh TABLE MOMENT [--execute]
#
# Needs curl 7.55 or later, and jq. Exit status: 0 done, 1 failed, 2 bad usage.
set -euo pipefail

if [[ -z ${TIDEMARK_URL:-} || $# -lt 2 || $# -gt 3 || ${3---execute} != --execute ]]; then
  echo "usage: TIDEMARK_URL=https://app [TIDEMARK_KEY=...] $0 TABLE MOMENT [--execute]" >&2
  exit 2
fi
table=$1 moment=$2 execute=${3:-}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

header() {
  tr -d '\r' <"$scratch/headers" | grep -i "^$1:" | tail -n 1 | cut -d ' ' -f 2- || true
}

pause() {
  local seconds
  seconds=$(header Retry-After)
  [[ $seconds =~ ^[0-9]+$ ]] || seconds=2
  sleep "$seconds"
}

# call PATH [CURL OPTION...] sets $status and leaves the answer in $scratch, or ends the script.
call() {
  local path=$1 try detail
  shift
  for try in 1 2 3 4 5; do
    : >"$scratch/headers"
    : >"$scratch/body"
    # The key goes through a pipe, since other users can read a command line.
    status=$(printf '%s\n' "${TIDEMARK_KEY:+x-functions-key: $TIDEMARK_KEY}" |
      curl --silent --show-error --globoff --max-time 240 --header @- --write-out '%{http_code}' \
        --dump-header "$scratch/headers" --output "$scratch/body" "$@" --url "${TIDEMARK_URL%/}$path") || status=000
    case $status in
      200 | 202) return ;;
      # These pass. A 500 does not: it is how a failed run is reported.
      000 | 429 | 502 | 503 | 504) ((try == 5)) || pause ;;
      *) break ;;
    esac
  done
  detail=$(jq -r '.detail // empty' "$scratch/body" 2>/dev/null || true)
  echo "error: HTTP $status from $path${detail:+: $detail}" >&2
  exit 1
}

# ask EXECUTE [CURL OPTION...]
ask() {
  call "/api/tables/$(jq -rn --arg table "$table" '$table | @uri')/rollbacks" \
    --header 'Content-Type: application/json' \
    --data-binary "$(jq -cn --arg to "$moment" --argjson execute "$1" '{$to, $execute}')" "${@:2}"
}

ask false
jq . "$scratch/body"
if [[ -z $execute ]]; then
  echo "Dry run: nothing was changed. Add --execute to roll back." >&2
  exit
fi

# With the key, a request that is repeated after a lost answer starts no second rollback.
ask true --header "Idempotency-Key: $(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')"
while [[ $status == 202 ]]; do
  # Only its path is used: behind a gateway the app names a host that the caller may not reach.
  location=$(header Location)
  pause
  call "/${location#*://*/}"
done
jq '{id, state, result: .tables[0].result}' "$scratch/body"
