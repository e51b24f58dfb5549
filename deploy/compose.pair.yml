# An active/standby pair on one volume. Whichever broker starts first is active.
#
#   WAYSTATION_CONSOLE_PASSWORD=... docker compose -f deploy/compose.pair.yml up --build
#
# Clients:   failover:(tcp://localhost:61616,tcp://localhost:61617)
# Consoles:  http://localhost:8161 and http://localhost:8162, as admin

x-broker: &broker
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  volumes:
    - store:/opt/apache-activemq/data

x-login: &login
  WAYSTATION_CONSOLE_PASSWORD: ${WAYSTATION_CONSOLE_PASSWORD:?choose a password for the consoles}

services:
  one:
    <<: *broker
    environment:
      <<: *login
      BROKER_NAME: one
    ports:
      - 127.0.0.1:61616:61616
      - 127.0.0.1:8161:8161

  two:
    <<: *broker
    environment:
      <<: *login
      BROKER_NAME: two
    ports:
      - 127.0.0.1:61617:61616
      - 127.0.0.1:8162:8161

volumes:
  store:
