<?xml version="1.0" encoding="UTF-8"?>
<!-- The image's own configuration. It asks clients for no login. Two containers on one data volume are a pair. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core"
          brokerName="${BROKER_NAME:localhost}" dataDirectory="${activemq.data}" schedulerSupport="true">

    <persistenceAdapter>
      <kahaDB directory="${activemq.data}/kahadb"/>
    </persistenceAdapter>

    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://0.0.0.0:61616"/>
      <transportConnector name="stomp" uri="stomp://0.0.0.0:61613"/>
    </transportConnectors>
  </broker>
</beans>
