#!/usr/bin/env bash
# Run the same cases on two CANN installs, and compare the runs.
#
#   upgrade.sh OLD_SET_ENV NEW_SET_ENV OUT [options of opconform run]
#
# Start it from a shell in which no CANN is set up, so that the installs do not mix. OUT must not hold earlier runs.
# Exits 0 if the upgrade is approved, 1 if it is blocked, and otherwise if there is no decision.
set -eo pipefail # not -u: set_env.sh reads variables that may be unset

if (($# < 3)); then
    echo "usage: $0 OLD_SET_ENV NEW_SET_ENV OUT [options of opconform run]" >&2
    exit 4
fi
old_env=$1 new_env=$2 out=$3
options=("${@:4}")
rm -f "$out"/diff/{index.html,summary.md,diff.json} # an earlier approval must not outlive a check that gives no decision

# The round brackets keep each install's variables to its own run.
run_on() (
    set_env=$1 run=$2
    set -- # set_env.sh would take these arguments for its own
    source "$set_env" || exit 4
    status=0
    opconform run --no-simulate -n auto --out="$run" "${options[@]}" || status=$?
    # Whether a failed case matters is for the diff to say.
    ((status <= 1)) || exit "$status"
)

run_on "$old_env" "$out/old"
run_on "$new_env" "$out/new"
opconform diff "$out/old" "$out/new" --out="$out/diff"
