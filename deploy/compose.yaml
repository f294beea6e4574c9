# A cluster of containers, with TLS: one master and two agents.
x-head: &head
  image: allot
  volumes: [state:/var/lib/allot]
  # One certificate names them all, and they keep one list of their processes.
  network_mode: service:head
  pid: service:head
  restart: unless-stopped
  stop_grace_period: 20s

services:
  init:
    image: allot
    build: { context: .., dockerfile: deploy/Dockerfile }
    volumes: [state:/var/lib/allot]
    command: [sh, -c, "test -d /var/lib/allot/head || allot init /var/lib/allot --host head"]

  # Holds the address, so that each service behind it can restart alone.
  head:
    image: allot
    volumes: [state:/var/lib/allot]
    command: [tail, -f, /dev/null]
    init: true
    ports: ["127.0.0.1:7070:7070"]
    restart: unless-stopped
    depends_on:
      init: { condition: service_completed_successfully }

  nats:
    <<: *head
    working_dir: /var/lib/allot/head
    command: [nats-server, -c, nats.conf]
    stop_signal: SIGINT

  master:
    <<: *head
    command: [allot, master, start]
    depends_on: [nats]

  batch:
    <<: *head
    command: [allot, framework, start, batch]
    depends_on: [master]

  join:
    <<: *head
    volumes: [state:/var/lib/allot, join:/etc/allot]
    command:
      - sh
      - -c
      - |
        for try in $$(seq 60); do
          test -s /etc/allot/join || allot token create --agent > /etc/allot/join && exit
          sleep 1
        done
        exit 1
    restart: "no"
    depends_on: [master]

  agent:
    image: allot
    # So that it can run each task as its own user.
    user: root
    # So that it can make cgroups. Without this line, it limits memory by sampling.
    privileged: true
    volumes: [join:/etc/allot]
    environment:
      ALLOT_DIR: /var/lib/allot-agent
      ALLOT_JOIN_FILE: /etc/allot/join
    command: [allot, agent, start]
    init: true
    # Tasks end with their container, and this signal requeues them at no retry.
    stop_signal: SIGUSR2
    stop_grace_period: 70s
    # With `on-failure`, Docker would not start it after a reboot.
    restart: unless-stopped
    deploy: { replicas: 2 }
    depends_on:
      join: { condition: service_completed_successfully }
      batch: { condition: service_started }

volumes:
  state:
  join:
