<?xml version="1.0" encoding="UTF-8"?>
<!--
  A bridge that fails over: the peer that amq3 turns to when amq1 is down.
-->
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="
         http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
         http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">

  <!-- Lets ActiveMQ fill the placeholders too. -->
  <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer"/>

  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="amq2" dataDirectory="${data:data}">

    <!-- The port of the web console and Jolokia. -->
    <managementContext>
      <managementContext createConnector="true" connectorPort="${amq2.console:8162}"/>
    </managementContext>

    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:${amq2.port:61617}"/>
    </transportConnectors>
  </broker>
</beans>
