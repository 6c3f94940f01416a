# A primary, two replicas and Sluice. `--profile shop` adds a Django shop and its customers.
# See docs/demo.md. The passwords are public, so ports are published on loopback only.
name: sluice-demo

x-mysql: &mysql
  image: mysql:8.4
  environment:
    MYSQL_ROOT_PASSWORD: root-secret
    MYSQL_ROOT_HOST: localhost
    # Each replica would log the time zone tables as transactions that the primary never had.
    MYSQL_INITDB_SKIP_TZINFO: "1"
  stop_grace_period: 1m

x-check: &check
  interval: 3s
  timeout: 10s
  retries: 3
  start_period: 5m

x-replica: &replica
  <<: *mysql
  depends_on:
    primary: { condition: service_healthy }
  healthcheck:
    <<: *check
    # Both threads run. The account exists here only once it has been replicated.
    test:
      - CMD-SHELL
      - >-
        mysql -h 127.0.0.1 -u sluice -pmonitor-secret --vertical -e 'SHOW REPLICA STATUS'
        | grep -cE 'Replica_(IO|SQL)_Running: Yes' | grep -qx 2

x-unprivileged: &unprivileged
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  primary:
    <<: *mysql
    command: --server-id=1 --gtid-mode=ON --enforce-gtid-consistency=ON
    volumes:
      - primary:/var/lib/mysql
      - ./demo/mysql/primary:/docker-entrypoint-initdb.d:ro,z
    healthcheck:
      <<: *check
      # Over TCP, because the temporary server that runs the init scripts answers on the socket.
      test: mysql -h 127.0.0.1 -u sluice -pmonitor-secret -e 'SELECT 1'

  # The relay log is otherwise named after the host, and each new container has a new host name.
  replica1:
    <<: *replica
    command: >-
      --server-id=2 --gtid-mode=ON --enforce-gtid-consistency=ON
      --relay-log=relay --report-host=replica1
    volumes:
      - replica1:/var/lib/mysql
      - ./demo/mysql/replica:/docker-entrypoint-initdb.d:ro,z

  replica2:
    <<: *replica
    command: >-
      --server-id=3 --gtid-mode=ON --enforce-gtid-consistency=ON
      --relay-log=relay --report-host=replica2
    volumes:
      - replica2:/var/lib/mysql
      - ./demo/mysql/replica:/docker-entrypoint-initdb.d:ro,z

  sluice:
    <<: *unprivileged
    build: .
    depends_on:
      primary: { condition: service_healthy }
      replica1: { condition: service_healthy }
      replica2: { condition: service_healthy }
    environment:
      SLUICE_LOG: ${SLUICE_LOG:-info}
    ports:
      - 127.0.0.1:${SLUICE_PORT:-6033}:6033
      - 127.0.0.1:${SLUICE_ADMIN_PORT:-6034}:6034
    volumes:
      # The folder, because a mounted file goes stale when an editor replaces it.
      - ./demo/sluice:/etc/sluice:ro,z
    healthcheck:
      <<: *check
      test: [CMD, sluice, health]
      start_period: 30s
    # Sluice drains for up to 30 seconds.
    stop_grace_period: 35s

  shop:
    <<: *unprivileged
    profiles: [shop]
    build: demo/shop
    depends_on:
      sluice: { condition: service_healthy }
    ports:
      - 127.0.0.1:${SHOP_PORT:-8000}:8000
    tmpfs: [/tmp]
    healthcheck:
      <<: *check
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/")
      interval: 5s
      start_period: 1m

  traffic:
    <<: *unprivileged
    profiles: [shop]
    build: demo/shop
    command: python traffic.py http://shop:8000
    depends_on:
      shop: { condition: service_healthy }

volumes:
  primary:
  replica1:
  replica2:
