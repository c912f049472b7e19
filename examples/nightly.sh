#!/bin/sh
# Score users every night, and retrain once a month behind a quality gate.
#
#   15 3 * * *  /srv/ltv/nightly.sh /data/events /srv/ltv/state --max-staleness 2
#
# Arguments after the second go to `ltvtool ingest`, as in --users users.csv. On a good night it
# prints nothing, so cron mails only problems. Exit 3 means that a gate failed: on a stale log
# nothing is trained or scored, and the last good scores stay.
#
# Each night's revenue forecast is kept, and this shows them against what came in:
#
#   ltvtool evaluate /srv/ltv/state/forecasts --events /srv/ltv/state/store
set -eu

events=$1 state=$2
shift 2
: "${LTVTOOL:=ltvtool}" "${HORIZON:=180}" "${MAX_BIAS:=15%}" "${MIN_AUC:=0.7}"
: "${MONTH:=$(date +%Y-%m)}" "${TODAY:=$(date +%F)}"
store=$state/store
status=0

mkdir -p "$state/$MONTH" "$state/forecasts"
"$LTVTOOL" ingest "$events" "$@" -o "$store" --quiet > /dev/null

# Train unless this month's model has passed. A model that fails its gate is not written, so the
# last good one stays in use, and training is tried again tomorrow.
retrain() {
    kind=$1
    shift
    [ -e "$state/$MONTH/$kind.model" ] && return
    if "$LTVTOOL" "train-$kind" "$store" "$@" -o "$state/$MONTH/$kind.model" \
        --json --quiet > "$state/$MONTH/$kind.json"; then
        ln -sf "$MONTH/$kind.model" "$state/$kind.model"
    else
        status=$?
    fi
}

score() {
    kind=$1
    shift
    [ -e "$state/$kind.model" ] || return 0
    "$LTVTOOL" predict "$state/$kind.model" "$store" "$@" -o "$state/$kind.csv" \
        --html "$state/$kind.html" --quiet > /dev/null
}

retrain ltv --window 1,3,7 --horizon "$HORIZON" --max-bias "$MAX_BIAS"
retrain churn --min-auc "$MIN_AUC"
score ltv --recent 28
score churn
"$LTVTOOL" forecast "$store" -o "$state/forecasts/$TODAY.csv" --quiet > /dev/null
exit "$status"
