<?xml version="1.0" encoding="UTF-8"?>
<!--
  A bridge that fails over: the broker that dials.

      amq3 <=> amq1, or else
      amq3 <=> amq2

  There is one link at a time, and it carries messages both ways.
-->
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="
         http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
         http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">

  <!-- Lets ActiveMQ fill the placeholders too. -->
  <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer"/>

  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="amq3" dataDirectory="${data:data}">

    <!-- The port of the web console and Jolokia. -->
    <managementContext>
      <managementContext createConnector="true" connectorPort="${amq3.console:8163}"/>
    </managementContext>

    <!-- failover: inside static: means one of these peers, where static: alone means all of them.
         randomize=false         tries them in this order
         maxReconnectAttempts=0  makes ActiveMQ start a new bridge after a break, as Waystation always does
         duplex                  lets the peer send back over the same connection
         dynamicOnly             makes ActiveMQ forget durable demand at a restart; Waystation keeps it
         networkTTL              is how many links a message, or word of a consumer, may cross -->
    <networkConnectors>
      <networkConnector name="to-live-peer" duplex="true" dynamicOnly="true" networkTTL="3"
          uri="static:(failover:(tcp://127.0.0.1:${amq1.port:61616},tcp://127.0.0.1:${amq2.port:61617})?randomize=false&amp;maxReconnectAttempts=0)"/>
    </networkConnectors>

    <!-- Logs connections as they come and go. -->
    <plugins>
      <loggingBrokerPlugin/>
    </plugins>

    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:${amq3.port:61618}"/>
    </transportConnectors>
  </broker>
</beans>
