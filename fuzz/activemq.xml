<?xml version="1.0" encoding="UTF-8"?>
<!-- A starting point for the configuration target, with what the examples lack. -->
<beans>
  <bean class="a.PropertyPlaceholderConfigurer"><property name="location" value="a.properties"/></bean>
  <import resource="jetty.xml"/>
  <bean id="a" class="org.postgresql.ds.PGSimpleDataSource"><property name="url" value="jdbc:postgresql://a:1/b?ssl=true"/></bean>
  <broker brokerName="${name:a}" schedulerSupport="true" dataDirectory="data">
    <destinations><queue physicalName="a,b"/><topic physicalName="c"/></destinations>
    <destinationPolicy><policyMap><policyEntries><policyEntry queue="a.>" memoryLimit="1 mb">
      <deadLetterStrategy><sharedDeadLetterStrategy expiration="1"/></deadLetterStrategy>
      <subscriptionRecoveryPolicy><fixedSizedSubscriptionRecoveryPolicy maximumSize="9"/></subscriptionRecoveryPolicy>
    </policyEntry></policyEntries></policyMap></destinationPolicy>
    <destinationInterceptors><virtualDestinationInterceptor><virtualDestinations>
      <virtualTopic name="v.>" prefix="c.*."/>
      <compositeQueue name="a"><forwardTo><filteredDestination selector="n = 1" queue="b"/></forwardTo></compositeQueue>
    </virtualDestinations></virtualDestinationInterceptor></destinationInterceptors>
    <persistenceAdapter><jdbcPersistenceAdapter dataSource="#a"/></persistenceAdapter>
    <plugins>
      <simpleAuthenticationPlugin><users><authenticationUser username="a" password="b" groups="c"/></users></simpleAuthenticationPlugin>
      <authorizationPlugin><map><authorizationMap><authorizationEntries>
        <authorizationEntry queue=">" read="c"/>
      </authorizationEntries></authorizationMap></map></authorizationPlugin>
    </plugins>
    <sslContext><sslContext keyStore="a.p12" keyStorePassword="a"/></sslContext>
    <systemUsage><systemUsage><memoryUsage><memoryUsage percentOfJvmHeap="70"/></memoryUsage></systemUsage></systemUsage>
    <networkConnectors><networkConnector uri="masterslave:(tcp://a:1,tcp://b:2)?maxReconnectDelay=9" networkTTL="2">
      <staticallyIncludedDestinations><topic physicalName="a?forceDurable=true"/></staticallyIncludedDestinations>
    </networkConnector></networkConnectors>
    <transportConnectors><transportConnector uri="tcp://a:1?maximumConnections=9" discoveryUri="multicast://default"/></transportConnectors>
  </broker>
</beans>
