"""Listeners' addresses and options, on real sockets."""

import re
import socket
import ssl
import subprocess

import pytest
import websocket
from cryptography import x509

import waystation
from tests.harness.jms import destination
from tests.harness.listeners import Listening
from tests.harness.ports import free_port
from tests.harness.served import opening
from tests.harness.waiting import wait_until
from waystation.model.settings.transport import PublishedAddress
from waystation.server.binding import wildcard_socket
from waystation.server.published_address import published_address

CONNECT = b"CONNECT\naccept-version:1.2\nhost:x\n\n\0"
CHACHA = "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256"
LISTENERS = {
    "any4": "stomp://0.0.0.0:{}",
    "any6": "stomp://[::]:{}",
    "some": "auto://127.0.0.1:{}?auto.protocols=default,amqp",
    "stomp": "auto://127.0.0.1:{}?auto.protocols=stomp",
    "impatient": "stomp://127.0.0.1:{}?transport.soWriteTimeout=200",
    "chacha": "stomp+ssl://127.0.0.1:{}?transport.enabledCipherSuites=SSL_RSA_WITH_RC4_128_SHA," + CHACHA,
    "verifying": "stomp+ssl://127.0.0.1:{}?needClientAuth=true&amp;verifyHostName=true",
    "older": "ssl://127.0.0.1:{}?enabledCipherSuites=" + CHACHA,
    "newer": "ssl://127.0.0.1:{}?enabledProtocols=TLSv1.3",
    "limited": "tcp://127.0.0.1:{}?maximumConsumersAllowedPerConnection=1&amp;maximumProducersAllowedPerConnection=2",
    "ws": "ws://0.0.0.0:{}?websocket.allowedOrigins=HTTPS://Shop.Example:443/,partner.example",
}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    broker = Listening(tmp_path_factory.mktemp("listeners") / "hub")
    broker.ports = {name: free_port() for name in LISTENERS}
    listeners = [
        f'<transportConnector name="{name}" uri="{uri.format(broker.ports[name])}"/>' for name, uri in LISTENERS.items()
    ]
    broker.configure(broker.authority.element(broker.authority.issue("broker")), listeners="".join(listeners))
    with broker.serving():
        yield broker


def dial(broker, listener, host="127.0.0.1", tls=None):
    plain = socket.create_connection((host, broker.ports[listener]), timeout=30)
    return plain if tls is None else tls.wrap_socket(plain, server_hostname=host)


def speaks_stomp(connection):
    with connection:
        try:
            connection.sendall(CONNECT)
            return connection.recv(100).startswith(b"CONNECTED")
        except (ConnectionError, ssl.SSLError):
            return False


@pytest.mark.parametrize("listener", ["any4", "any6"])
def test_a_wildcard_listener_takes_both_families_and_names_ipv4_peers_plainly(broker, listener):
    assert speaks_stomp(dial(broker, listener, "::1"))
    assert speaks_stomp(dial(broker, listener))
    with dial(broker, listener) as connection:
        connection.sendall(b"NONSENSE\n\n\0")
        broker.await_log(f"tcp://127.0.0.1:{connection.getsockname()[1]}")


def test_a_wildcard_listener_starts_on_a_machine_without_ipv6(monkeypatch):
    monkeypatch.setattr(socket, "has_ipv6", False)
    with wildcard_socket(0) as bound:
        assert bound.getsockname()[0] == "0.0.0.0"


def test_an_auto_listener_serves_only_the_protocols_that_it_names(broker):
    assert [speaks_stomp(dial(broker, each)) for each in ("some", "stomp")] == [False, True]
    waystation.connect(f"tcp://127.0.0.1:{broker.ports['some']}").close()


def test_a_client_that_does_not_read_is_dropped_after_the_write_timeout(broker):
    with dial(broker, "impatient") as connection, waystation.connect(broker.url) as sender:
        connection.sendall(CONNECT + b"SUBSCRIBE\nid:1\ndestination:/queue/unread\nack:client\n\n\0")
        for _ in range(16):
            sender.send("unread", b"x" * (1 << 20))
        broker.await_log("soWriteTimeout")
        assert len(sender.consume("unread").receive(timeout=30).body) == 1 << 20


def test_a_listener_uses_only_its_cipher_suites(broker):
    with dial(broker, "chacha", tls=broker.authority.client_context()) as connection:
        assert connection.cipher()[0] == "ECDHE-ECDSA-CHACHA20-POLY1305"


def test_verify_host_name_admits_only_a_certificate_for_the_clients_address(broker):
    here, elsewhere = (
        broker.authority.issue("here"),
        broker.authority.issue("far", hosts=(x509.DNSName("far.invalid"),)),
    )
    contexts = map(broker.authority.client_context, (here, elsewhere))
    assert [speaks_stomp(dial(broker, "verifying", tls=each)) for each in contexts] == [True, False]


def test_a_link_uses_only_its_protocols_and_cipher_suites(broker, new_broker):
    older, newer = (f"ssl://localhost:{broker.ports[each]}" for each in ("older", "newer"))
    stores = broker.authority.element(broker.authority.issue("dialler")).replace("/>", ' protocol="TLSv1.2"/>')
    uris = {
        "versions": f"{older}?socket.enabledProtocols=TLSv1.3",
        "suites": f"{older}?socket.enabledCipherSuites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
        "context": newer,
        "fitting": f"{older}?socket.enabledCipherSuites={CHACHA}",
    }
    connectors = "".join(f'<networkConnector name="{name}" uri="static:({uri})"/>' for name, uri in uris.items())
    dialler = new_broker("dialler").configure(f"{stores}<networkConnectors>{connectors}</networkConnectors>").start()

    dialler.await_log("(connector 'fitting') is up")
    for name in ("versions", "suites", "context"):
        dialler.await_log(f"connector '{name}' cannot reach")


@pytest.mark.parametrize(
    ("origin", "host", "headers", "allowed"),
    [
        (None, "anything.example", {}, True),
        ("http://127.0.0.1:3000", "127.0.0.1", {}, True),
        ("http://localhost:3000", "127.0.0.1", {}, True),
        ("http://[::1]", "[::1]:1", {}, True),
        ("https://shop.example", "127.0.0.1", {}, True),
        ("http://partner.example:8080", "127.0.0.1", {}, True),
        ("https://app.example", "app.example:8443", {"X-Forwarded-For": "192.0.2.1"}, True),
        ("https://app.example", "127.0.0.1", {"X-Forwarded-Host": "app.example"}, True),
        ("https://stranger.example", "127.0.0.1", {}, False),
        ("https://stranger.example", "app.example", {"X-Forwarded-For": "192.0.2.1"}, False),
        ("http://shop.example", "127.0.0.1", {}, False),
        ("http://localhost", "app.example", {}, False),
        ("http://rebound.example", "rebound.example", {}, False),
        ("null", "127.0.0.1", {}, False),
        ("http://[", "127.0.0.1", {}, False),
    ],
)
def test_a_websocket_is_open_to_pages_of_the_dialled_host_and_those_named(broker, origin, host, headers, allowed):
    options = {"origin": origin, "suppress_origin": origin is None, "host": host, "header": headers}
    try:
        link = websocket.create_connection(f"ws://127.0.0.1:{broker.ports['ws']}", 30, http_no_proxy=["*"], **options)
    except websocket.WebSocketBadStatusException as refusal:
        status = refusal.status_code
        broker.await_log("websocket.allowedOrigins")
    else:
        status = link.status
        link.close()
    assert status == (101 if allowed else 403)


@pytest.mark.parametrize(
    ("strategy", "host", "published"),
    [
        ("DEFAULT", "::", socket.gethostname()),
        ("IPADDRESS", "localhost", "127.0.0.1"),
        ("HOSTNAME", "127.0.0.1", "localhost"),
    ],
)
def test_the_published_host_follows_the_strategy(strategy, host, published):
    assert published_address(PublishedAddress(strategy), host, 1) == (published, 1)


def test_a_connection_has_no_more_consumers_and_producers_than_its_listener_allows(broker, connect):
    client = connect(f"tcp://127.0.0.1:{broker.ports['limited']}?jms.alwaysSyncSend=true")
    for kind, limit in (("consumer", 1), ("producer", 2)):
        add = getattr(client.session, f"create{kind.title()}")
        for _ in range(limit):
            add(destination("limited"))
        with pytest.raises(Exception, match=f"Can't add {kind} .* at maximum limit: {limit}"):
            add(destination("limited"))


def test_peers_are_told_the_published_address(new_broker):
    hub, port = new_broker("hub"), free_port()
    policy = (
        '<publishedAddressPolicy clusterClientUriQuery="soTimeout=5">'
        '<hostMapping><map><entry key="127.0.0.1" value="hub.invalid"/></map></hostMapping>'
        f'<portMapping><map><entry key="{port}" value="443"/></map></portMapping></publishedAddressPolicy>'
    )
    listener = (
        f'<transportConnector uri="tcp://127.0.0.1:{port}"><publishedAddressPolicy>{policy}</publishedAddressPolicy>'
    )
    hub.configure(listeners=f"{listener}</transportConnector>").start().await_log("is active")

    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(opening())
        heard = b""
        while b"tcp://hub.invalid:443?soTimeout=5" not in heard:
            more = connection.recv(4096)
            assert more, heard
            heard += more


@pytest.mark.parametrize("listener", ["any4", "stomp"])
def test_an_accepted_connection_is_probed_after_a_silent_minute(broker, listener):
    with dial(broker, listener) as connection:
        ends = f"sport = :{broker.ports[listener]} and dport = :{connection.getsockname()[1]}"
        probed = re.compile(rb"timer:\(keepalive,(\d+sec|1min),")
        wait_until(lambda: probed.search(subprocess.check_output(["ss", "-tno", ends])), "a keep-alive timer")
