<?xml version="1.0" encoding="UTF-8"?>
<!--
  An active/standby pair: the broker to start first. Only the order of starting makes it the master.

  Clients name both brokers, as orchestrator.py and participant.py do:

      failover:(tcp://127.0.0.1:61616,tcp://127.0.0.1:61617)?randomize=false
-->
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="
         http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
         http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">

  <!-- Lets ActiveMQ fill the placeholders too. -->
  <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer"/>

  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="active" dataDirectory="${data:data}">

    <!-- The port of the web console and Jolokia. -->
    <managementContext>
      <managementContext createConnector="true" connectorPort="${active.console:8161}"/>
    </managementContext>

    <!-- The same directory in both files. Whoever holds its lock is the master. -->
    <persistenceAdapter>
      <kahaDB directory="${data:data}/shared"/>
    </persistenceAdapter>

    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:${active.port:61616}"/>
    </transportConnectors>
  </broker>
</beans>
