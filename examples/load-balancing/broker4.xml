<?xml version="1.0" encoding="UTF-8"?>
<!--
  Four brokers that balance load: the far end, which has only consumers. broker1.xml has the picture.
-->
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="
         http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
         http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">

  <!-- Lets ActiveMQ fill the placeholders too. -->
  <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer"/>

  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="broker4" dataDirectory="${data:data}">

    <!-- The port of the web console and Jolokia. -->
    <managementContext>
      <managementContext createConnector="true" connectorPort="${broker4.console:8164}"/>
    </managementContext>

    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:${broker4.port:61619}"/>
    </transportConnectors>
  </broker>
</beans>
