<?xml version="1.0" encoding="UTF-8"?>
<!--
  Four brokers that balance load: the middle.

      producers -> broker2 -+-> broker1 -> broker4
      producers -> broker3 -+      |          |
                                consumer   consumer

  Producers name both entry brokers in a failover: URL. Consumers set jms.prefetchPolicy.queuePrefetch=1,
  so that each takes work only as fast as it finishes it.
-->
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="
         http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
         http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">

  <!-- Lets ActiveMQ fill the placeholders too. -->
  <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer"/>

  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="broker1" dataDirectory="${data:data}">

    <!-- The port of the web console and Jolokia. -->
    <managementContext>
      <managementContext createConnector="true" connectorPort="${broker1.console:8161}"/>
    </managementContext>

    <!-- Shares the work between the consumers here and those on broker4. -->
    <networkConnectors>
      <networkConnector name="to-broker4" networkTTL="3" uri="static:(tcp://127.0.0.1:${broker4.port:61619})"/>
    </networkConnectors>

    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:${broker1.port:61616}"/>
    </transportConnectors>
  </broker>
</beans>
