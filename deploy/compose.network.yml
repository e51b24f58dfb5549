# Three brokers, each bridged to both others. A message sent to any of them finds a consumer on any other.
#
#   WAYSTATION_CONSOLE_PASSWORD=... docker compose -f deploy/compose.network.yml up --build
#
# Clients:   failover:(tcp://localhost:61616,tcp://localhost:61617,tcp://localhost:61618)
# Consoles:  http://localhost:8161, 8162 and 8163, as admin

x-broker: &broker
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped

x-login: &login
  WAYSTATION_CONSOLE_PASSWORD: ${WAYSTATION_CONSOLE_PASSWORD:?choose a password for the consoles}

services:
  east:
    <<: *broker
    environment:
      <<: *login
      BROKER_NAME: east
      PEERS: tcp://north:61616,tcp://west:61616
    volumes:
      - ./network.xml:/opt/apache-activemq/conf/activemq.xml:ro
      - east:/opt/apache-activemq/data
    ports:
      - 127.0.0.1:61616:61616
      - 127.0.0.1:8161:8161

  north:
    <<: *broker
    environment:
      <<: *login
      BROKER_NAME: north
      PEERS: tcp://east:61616,tcp://west:61616
    volumes:
      - ./network.xml:/opt/apache-activemq/conf/activemq.xml:ro
      - north:/opt/apache-activemq/data
    ports:
      - 127.0.0.1:61617:61616
      - 127.0.0.1:8162:8161

  west:
    <<: *broker
    environment:
      <<: *login
      BROKER_NAME: west
      PEERS: tcp://east:61616,tcp://north:61616
    volumes:
      - ./network.xml:/opt/apache-activemq/conf/activemq.xml:ro
      - west:/opt/apache-activemq/data
    ports:
      - 127.0.0.1:61618:61616
      - 127.0.0.1:8163:8161

volumes:
  east:
  north:
  west:
