"""`sslContext`: which key stores a broker uses. The server opens them."""

import os

from waystation.config.binding import Item
from waystation.config.files import locate
from waystation.config.findings import Place
from waystation.config.spring import Spring
from waystation.model.settings.transport import KeyStore, SslContext


def read_ssl_context(
    item: Item | None, spring: Spring, *, listener: Place | None, link: Place | None
) -> SslContext | None:
    """`listener` and `link` are where TLS is first asked for. A missing store is an error only if it is."""
    if item is None:
        needed_at = listener or link
        if needed_at is None:
            return None
        item = _from_java_properties(spring, needed_at)
    if listener and "keyStore" not in item.places:
        spring.findings.error(listener, "a TLS listener needs a key: add <sslContext> with a keyStore")
    key_store, trust_store = (_store(item, name, spring, bool(listener or link)) for name in ("keyStore", "trustStore"))
    if key_store is None and trust_store is None:
        return None
    return SslContext(key_store, item.get("keyStoreKeyPassword", ""), trust_store)


def _from_java_properties(spring: Spring, place: Place) -> Item:
    item = Item("sslContext", place)
    for name in (store + part for store in ("keyStore", "trustStore") for part in ("", "Password", "Type")):
        if value := spring.placeholders.get(f"javax.net.ssl.{name}"):
            item.values[name], item.places[name] = os.path.abspath(value) if name.endswith("Store") else value, place
    return item


def _store(item: Item, name: str, spring: Spring, needed: bool) -> KeyStore | None:
    if name not in item.values:
        return None
    path = locate(item.get(name), spring.placeholders.conf)
    if not os.path.isfile(path) and os.path.isfile(item.get(name)):
        path = locate(f"file:{item.get(name)}", path)  # ActiveMQ tries the working directory and its class path
    if not os.path.isfile(path):
        if not needed:
            spring.findings.warning(item.at(name), f"the {name} {str(path)!r} does not exist, but nothing uses TLS")
            return None
        spring.findings.error(item.at(name), f"the {name} {str(path)!r} does not exist")
    return KeyStore(path, item.get(f"{name}Password", ""), item.get(f"{name}Type", ""))
