"""What is taken from the files of ActiveMQ's console."""

from tests.config.conftest import said
from tests.support.certificates import PASSWORD

IMPORT = '<import resource="jetty.xml"/>'


def test_https_that_is_switched_on_in_the_properties_is_served(folder, authority):
    folder.put("jetty.xml", "<beans/>")
    store = "jetty.sslContext.keyStore"
    text = (
        f"jetty.http.port=1\njetty.ssl.port=2\n{store}Path={authority.issue('console')}\n{store}Password={PASSWORD}\n"
    )
    folder.put("jetty.properties", f"{text}httpsEnabled=false")
    plain = folder.settings(beans=IMPORT).console
    folder.put("jetty.properties", f"{text}httpsEnabled=true")
    secure = folder.settings(beans=IMPORT).console
    assert (plain.port, plain.tls, secure.port) == (1, None, 2)
    assert secure.tls.key


def test_an_old_connector_that_names_its_own_key_store_is_served_over_tls(folder, authority):
    properties = {"port": 2, "keystore": authority.issue("console"), "password": PASSWORD}
    inner = "".join(f'<property name="{name}" value="{value}"/>' for name, value in properties.items())
    folder.put("jetty.xml", f'<beans><bean class="a.SslSelectChannelConnector">{inner}</bean></beans>')
    console = folder.settings(beans=IMPORT).console
    assert (console.port, bool(console.tls.key)) == (2, True)


def test_an_obfuscated_password_is_read_and_a_hashed_one_is_warned_of(folder):
    folder.put("jetty-realm.properties", "ann: OBF:1v2j1uum1xtv1zej1zer1xtn1uvk1v1v, admin\nbob: MD5:00, user")
    configuration = folder.read(beans=IMPORT)
    assert configuration.settings.console.users[0].password == "password"
    assert said(configuration, "warning").startswith("2: 'bob' cannot log in")


def test_switching_logins_off_is_reported(folder):
    folder.put("jetty.xml", '<beans><bean>\n<property name="authenticate" value="false"/></bean></beans>')
    assert said(folder.read(beans=IMPORT), "warning").startswith("2: authenticate=false is not supported")


def test_asking_for_jmx_is_noted(folder):
    management = '<managementContext><managementContext createConnector="true"/></managementContext>'
    assert said(folder.read(management), "note").startswith("4: there is no JMX")
