#!/usr/bin/env bash
# Times `init` and `check` on 500 tables, which it creates in the empty database at URL.
set -euo pipefail
url=${1:?usage: benches/check.sh URL [OFFBOARD_BINARY]}
offboard=${2:-target/release/offboard}
export OFFBOARD_DATABASE__URL=$url OFFBOARD_POLICY
OFFBOARD_POLICY=$(mktemp)
trap 'rm -f "$OFFBOARD_POLICY"' EXIT

psql "$url" --quiet --set ON_ERROR_STOP=1 --file "$(dirname "$0")/check.sql"

TIMEFORMAT='init:  %R s'
time "$offboard" init | grep -v '^undecided = ' >"$OFFBOARD_POLICY"
TIMEFORMAT='check: %R s'
time "$offboard" check | tail -n 1
