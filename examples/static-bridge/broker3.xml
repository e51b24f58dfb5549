<?xml version="1.0" encoding="UTF-8"?>
<!--
  A one-way static bridge: the sending end.

      producer -> broker3 -+-> broker1 -> consumer
                           +-> broker2 -> consumer

  Messages wait here until broker1 or broker2 has a consumer for them. Nothing travels the other way.
-->
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="
         http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
         http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">

  <!-- Lets ActiveMQ fill the placeholders too. -->
  <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer"/>

  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="broker3" dataDirectory="${data:data}">

    <!-- The port of the web console and Jolokia. -->
    <managementContext>
      <managementContext createConnector="true" connectorPort="${broker3.console:8163}"/>
    </managementContext>

    <!-- static: keeps one link to each address, and dials again when a link ends. -->
    <networkConnectors>
      <networkConnector name="outward"
          uri="static:(tcp://127.0.0.1:${broker1.port:61616},tcp://127.0.0.1:${broker2.port:61617})"/>
    </networkConnectors>

    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:${broker3.port:61618}"/>
    </transportConnectors>
  </broker>
</beans>
