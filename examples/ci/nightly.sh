#!/usr/bin/env bash
# Run the nightly tier and new random cases, keep the run, and report it with the nights before it.
#
#   nightly.sh SET_ENV HISTORY OUT [options of opconform run]
#
# SET_ENV is CANN's set_env.sh, HISTORY a folder that outlives the job, and OUT the folder for the report.
# Exits as the run did. The options outrank those below: --random 0 leaves the random cases out.
set -eo pipefail # not -u: set_env.sh reads variables that may be unset

if (($# < 3)); then
    echo "usage: $0 SET_ENV HISTORY OUT [options of opconform run]" >&2
    exit 4
fi
set_env=$1 history=$2 out=$3
options=("${@:4}")
rm -f "$out"/{index.html,summary.md,junit.xml} # last night's must not pass for tonight's
set -- # set_env.sh would take this script's arguments for its own
source "$set_env" || exit 4

mkdir -p "$history" "$out"
run=$history/$(date -u +%Y-%m-%d-%H%M%S)
# A random case that failed runs every night until it passes. Three nights are read, since one may have been cut short.
rechecks=()
while read -r night; do
    [[ ! -f $night ]] || rechecks+=("--recheck=${night%/run.json}")
done < <(printf '%s\n' "$history"/*/run.json | tail -n 3)
status=0
opconform run --no-simulate --tier nightly --random 300 --seed "$(date +%s)" "${rechecks[@]}" \
    -n auto --out="$run" --junitxml="$out/junit.xml" "${options[@]}" || status=$?

if [[ -f $run/run.json ]]; then
    mapfile -t nights < <(printf '%s\n' "$history"/*/run.json | tail -n "${NIGHTS:-30}")
    opconform report "${nights[@]%/run.json}" --out="$out"
fi
exit "$status"
