<?xml version="1.0" encoding="UTF-8"?>
<!-- Each broker of compose.network.yml. BROKER_NAME and PEERS come from its environment. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core"
          brokerName="${BROKER_NAME}" dataDirectory="${activemq.data}" schedulerSupport="true">

    <networkConnectors>
      <networkConnector name="mesh" uri="static:(${PEERS})"/>
    </networkConnectors>

    <persistenceAdapter>
      <kahaDB directory="${activemq.data}/kahadb"/>
    </persistenceAdapter>

    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://0.0.0.0:61616"/>
      <transportConnector name="stomp" uri="stomp://0.0.0.0:61613"/>
    </transportConnectors>
  </broker>
</beans>
