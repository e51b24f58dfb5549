"""Where the console listens and who may use it, from ActiveMQ's own files."""

import dataclasses
import os
from pathlib import Path
from typing import Final

from waystation.config import values
from waystation.config.binding import Item
from waystation.config.document import Node, load
from waystation.config.files import UnreadableError, read_properties
from waystation.config.findings import Findings, Place
from waystation.config.spring import Spring
from waystation.config.tls import read_ssl_context
from waystation.config.users import read_users
from waystation.model.settings.broker import ConsoleSettings
from waystation.model.settings.plugins import User

_ADMINS: Final = frozenset({"admin", "admins"})
_JETTY_KEY_STORE: Final = {
    "keyStorePath": "keyStore",
    "keyStorePassword": "keyStorePassword",
    "keyManagerPassword": "keyStoreKeyPassword",
}


def read_console(management: Item | None, flag: str | None, spring: Spring) -> ConsoleSettings | None:
    if flag == "off":
        return None
    console = ConsoleSettings()
    if management and "connectorPort" in management.values and management.get("createConnector", True):
        console = ConsoleSettings(jmx_port=management.get("connectorPort"))
        if spring.jetty is None:
            host = management.get("connectorHost", console.host)
            console = dataclasses.replace(console, host=host, port=management.get("connectorPort"))
    if spring.jetty:
        console = _from_jetty(console, *spring.jetty, spring)
    return with_flag(console, flag, spring.findings)


def with_flag(console: ConsoleSettings, flag: str | None, findings: Findings) -> ConsoleSettings | None:
    if flag is None or flag == "off":
        return None if flag else console
    try:
        host, port = values.address(flag)
    except ValueError as error:
        findings.error(Place("--console"), str(error))
        return None
    return dataclasses.replace(console, host=host, port=port)


def _from_jetty(console: ConsoleSettings, path: Path, place: Place, spring: Spring) -> ConsoleSettings:
    root = None
    if os.path.exists(path):
        root = load(path, place, spring.findings)
    else:
        spring.findings.note(place, f"{str(path)!r} does not exist, so the console has its default address")
    beans = [node for node in root.walk() if node.name == "bean"] if root else []
    address = _address(beans, path, spring)
    console = dataclasses.replace(console, users=_users(beans, path, place, spring), **address.values)
    for bean in beans:
        if "SslContextFactory" in bean.attributes.get("class", ""):
            store = _properties(bean, _JETTY_KEY_STORE, spring)
            console = dataclasses.replace(console, tls=read_ssl_context(store, spring, listener=bean.place, link=None))
    return console


def _address(beans: list[Node], path: Path, spring: Spring) -> Item:
    """That of the HTTPS connector if there is one, so that a console is never served with less care than before."""
    connectors = [bean for bean in beans if bean.attributes.get("class", "").endswith("Connector")]
    secure = [bean for bean in connectors if any("Ssl" in each.attributes.get("class", "") for each in bean.walk())]
    ports = [bean for bean in beans if bean.attributes.get("class", "").endswith("WebConsolePort")]
    address = Item("jetty", Place(str(path)))
    for bean in [*ports[:1], *(secure or connectors)[:1]]:
        written = _properties(bean, {"host": "host", "port": "port"}, spring)
        address.values |= written.values
        address.places |= written.places
    companion = path.with_suffix(".properties")  # where the newest ActiveMQ keeps the address
    if not address.values and os.path.exists(companion):
        try:
            settings = read_properties(companion, spring.findings)
        except UnreadableError as error:
            spring.findings.error(address.place, str(error))
        else:
            address.values = {
                name: settings[key] for name in ("host", "port") if (key := f"jetty.http.{name}") in settings
            }
    try:
        if "port" in address.values:
            address.values["port"] = values.port(address.values.pop("port"))
    except ValueError as error:
        spring.findings.error(address.at("port"), f"port: {error}")
    return address


def _properties(bean: Node, fields: dict[str, str], spring: Spring) -> Item:
    item = Item("bean", bean.place)
    for child in bean.children:
        name, text = child.attributes.get("name", ""), child.attributes.get("value", "")
        # The stock connector copies its address from the jettyPort bean, through system properties.
        if name in fields and text and "systemProperties['jetty." not in text:
            item.places[fields[name]] = child.place
            if value := spring.fill(text, child.place, name):
                item.values[fields[name]] = value
    return item


def _users(beans: list[Node], jetty: Path, place: Place, spring: Spring) -> tuple[User, ...]:
    realm = jetty.with_name("jetty-realm.properties")
    required = uses_jaas = False
    for bean in beans:
        uses_jaas |= bean.attributes.get("class", "").endswith("JAASLoginService")
        hashed = bean.attributes.get("class", "").endswith("HashLoginService")
        if hashed and (named := _properties(bean, {"config": "config"}, spring).get("config")):
            realm, place, required = values.path(named), bean.place, True
    spring.files |= {jetty, realm, jetty.with_name("users.properties"), jetty.with_name("groups.properties")}
    try:
        if required or (os.path.exists(realm) and not uses_jaas):
            users = _realm_users(realm, spring.findings)
        elif os.path.exists(jetty.with_name("users.properties")):
            users = read_users(
                jetty.with_name("users.properties"), jetty.with_name("groups.properties"), spring.findings
            )
        else:
            users = []
    except UnreadableError as error:
        spring.findings.warning(place, f"the console's users are not loaded: {error}")
        return ()
    return tuple(
        dataclasses.replace(user, groups=user.groups | _ADMINS) if user.groups & _ADMINS else user for user in users
    )


def _realm_users(path: Path, findings: Findings) -> list[User]:
    users = []
    for name, entry in read_properties(path, findings).items():
        password, _, roles = entry.partition(",")
        if password.startswith(("OBF:", "MD5:", "CRYPT:")):
            findings.warning(
                Place(str(path)), f"{name!r} cannot log in: Jetty's hashed and obfuscated passwords are not supported"
            )
            # The user stays, with a password that no one knows: with no users at all, admin:admin would work.
            password = os.urandom(24).hex()
        users.append(User(name, password.strip(), values.groups(roles)))
    return users
