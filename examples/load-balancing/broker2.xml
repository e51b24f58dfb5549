<?xml version="1.0" encoding="UTF-8"?>
<!--
  Four brokers that balance load: an entry for producers. broker1.xml has the picture.
-->
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="
         http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
         http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">

  <!-- Lets ActiveMQ fill the placeholders too. -->
  <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer"/>

  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="broker2" dataDirectory="${data:data}">

    <!-- The port of the web console and Jolokia. -->
    <managementContext>
      <managementContext createConnector="true" connectorPort="${broker2.console:8162}"/>
    </managementContext>

    <!-- broker4 is two links away, and the default networkTTL of 1 would hide its consumers. -->
    <networkConnectors>
      <networkConnector name="to-broker1" networkTTL="3" uri="static:(tcp://127.0.0.1:${broker1.port:61616})"/>
    </networkConnectors>

    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:${broker2.port:61617}"/>
    </transportConnectors>
  </broker>
</beans>
