<?xml version="1.0" encoding="UTF-8"?>
<!--
  An active/standby pair: the broker to start second. It refuses clients while the other one holds the store,
  and takes over with every confirmed message when that one stops or dies.
-->
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="
         http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
         http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">

  <!-- Lets ActiveMQ fill the placeholders too. -->
  <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer"/>

  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="standby" dataDirectory="${data:data}">

    <!-- The port of the web console and Jolokia. -->
    <managementContext>
      <managementContext createConnector="true" connectorPort="${standby.console:8162}"/>
    </managementContext>

    <!-- The same directory in both files. Whoever holds its lock is the master. -->
    <persistenceAdapter>
      <kahaDB directory="${data:data}/shared"/>
    </persistenceAdapter>

    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:${standby.port:61617}"/>
    </transportConnectors>
  </broker>
</beans>
