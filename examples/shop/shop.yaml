# Three replicas of an API behind a proxy, and PostgreSQL on a volume. Agents need Node and
# PostgreSQL, which does not run as root. From this folder:
#   allot secret set shop-db-password
#   allot submit shop.yaml
name: shop
# This type spreads the replicas over the agents.
type: big-data
components:
  db:
    command: [sh, postgres.sh]
    send: postgres.sh
    service: true
    cpus: 0.5
    ports: [sql]
    volumes: [pgdata]
    secrets: { PGPASSWORD: shop-db-password }
    env: { MAX_CONNECTIONS: 100 }
    ready: { command: pg_isready -q -h 127.0.0.1 -p $ALLOT_PORT_SQL -U shop -d postgres }
    grace: 1m

  migrate:
    command: [node, api.mjs, migrate]
    send: api.mjs
    cpus: 0.1
    calls: [db]
    secrets: { PGPASSWORD: shop-db-password }

  api:
    command: [node, api.mjs]
    send: api.mjs
    service: true
    count: 3
    cpus: 0.2
    after: [migrate]
    calls: [db]
    secrets: { PGPASSWORD: shop-db-password }
    ports: [http]
    ready: { http: http, path: /healthz }
    route: { host: shop.example.org, port: http }
