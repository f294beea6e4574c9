#!/bin/sh
# PostgreSQL in the volume pgdata. Its password is PGPASSWORD as it was at the first start.
set -eu
for dir in /usr/lib/postgresql/*/bin; do PATH=$PATH:$dir; done
data=$ALLOT_VOLUME_PGDATA/data

# It is set up under another name, so a crash meanwhile leaves no half of a database.
if [ ! -d "$data" ]; then
  rm -rf "$data.new"
  # Through a pipe, the password is in no file and on no command line.
  printenv PGPASSWORD |
    initdb --pgdata "$data.new" --username shop --pwfile /dev/stdin --auth scram-sha-256 --encoding UTF8
  echo "host all all all scram-sha-256" >>"$data.new/pg_hba.conf"
  mv "$data.new" "$data"
fi

exec postgres -D "$data" -p "$ALLOT_PORT_SQL" -N "$MAX_CONNECTIONS" -h '*' -k ''
