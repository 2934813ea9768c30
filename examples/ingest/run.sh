#!/bin/sh
# Loads four kinds of file, then takes the first week's scores out again.
# usage: sh examples/ingest/run.sh [DATABASE_URL]
set -eu
here=$(dirname "$0")
db=${1:-sqlite:///fanfold.db}
ingest() { fanfold ingest --config "$here/ingest.toml" --db "$db" "$@"; }

ingest load scores "$here/data" --pattern 'scores-*.csv'
ingest load clubs "$here/data/clubs.txt"
ingest load fees "$here/data/fees.xlsx"
ingest load people "$here/data/people.json" --var season=2024
ingest delete 1
ingest list
