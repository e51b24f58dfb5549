<?xml version="1.0" encoding="UTF-8"?>
<!-- A starting point for the configuration target. -->
<configuration><core name="a" journal-directory="journal" security-enabled="false">
  <ha-policy><shared-store><backup allow-failback="true"/></shared-store></ha-policy>
  <acceptors><acceptor name="a">tcp://localhost:1?protocols=CORE,STOMP;connectionsAllowed=9</acceptor></acceptors>
  <addresses>
    <address name="a"><anycast><queue name="b"/></anycast></address>
    <address name="c"><multicast><queue name="d"><filter string="n = 1"/></queue></multicast></address>
  </addresses>
  <address-settings><address-setting match="a.#" dead-letter-address="DLQ"/></address-settings>
</core></configuration>
