"""The console behind TLS, set up by a jetty.xml."""

import base64
import contextlib
import http.client
import signal

from tests.support.certificates import PASSWORD
from tests.support.ports import free_port

JETTY = """<beans>
<bean class="org.apache.activemq.web.WebConsolePort">
  <property name="host" value="127.0.0.1"/><property name="port" value="{port}"/>
</bean>
<bean class="org.eclipse.jetty.util.ssl.SslContextFactory">
  <property name="keyStorePath" value="{store}"/><property name="keyStorePassword" value="{password}"/>
</bean>
</beans>"""


def test_the_console_speaks_tls_and_a_reload_changes_its_users(new_broker, authority):
    broker, port = new_broker(), free_port()

    def status(login):
        connection = http.client.HTTPSConnection("localhost", port, timeout=30, context=authority.client_context())
        with contextlib.closing(connection):
            connection.request("GET", "/metrics", headers={"Authorization": b"Basic " + base64.b64encode(login)})
            return connection.getresponse().status

    realm = broker.folder / "jetty-realm.properties"
    realm.write_text("ann: first, admin\n")
    (broker.folder / "jetty.xml").write_text(
        JETTY.format(port=port, store=authority.issue("console"), password=PASSWORD)
    )
    broker.configure()
    broker.config.write_text(broker.config.read_text().replace("</beans>", '<import resource="jetty.xml"/></beans>'))
    broker.start().await_log("console: https://")
    assert (status(b"ann:first"), status(b"admin:admin")) == (200, 401)

    realm.write_text("ann: second, admin\n")
    broker.signal(signal.SIGHUP)
    broker.await_log("changed: console")
    assert (status(b"ann:first"), status(b"ann:second")) == (401, 200)

    realm.unlink()
    broker.signal(signal.SIGHUP)
    broker.await_log("changed: nothing")
    assert (status(b"ann:second"), status(b"admin:admin")) == (200, 401)
