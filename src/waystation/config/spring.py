"""The Spring file around a broker: imports, properties files and named beans."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Final

from waystation.config import values
from waystation.config.document import Node, load
from waystation.config.files import UnreadableError, locate, read_properties
from waystation.config.findings import Findings, Place
from waystation.config.placeholders import Placeholders

MAX_IMPORTS: Final = 100


class Spring:
    def __init__(self, file: Path, defines: Mapping[str, str], environment: Mapping[str, str]) -> None:
        self.findings = Findings()
        self.placeholders = Placeholders(file, defines, environment)
        self.top_level: list[Node] = []
        """The beans of all files, apart from imports and placeholder configurers."""
        self.named: dict[str, Node] = {}
        self.jetty: tuple[Path, Place] | None = None
        """An imported jetty.xml. It is read for the console's address and users, not as beans."""
        self.files = {file}
        """Those that a reload depends on."""
        self._seen = {Path(os.path.realpath(file))}

    def fill(self, text: str, place: Place, what: str) -> str | None:
        """The text with its placeholders filled in, or None after an error."""
        try:
            return self.placeholders.fill(text)
        except ValueError as error:
            self.findings.error(place, f"{what}: {error}")
            return None

    def collect(self, root: Node) -> None:
        nodes = root.children if root.name == "beans" else [root]
        for node in filter(_is_configurer, nodes):
            self._configure(node)
        for node in nodes:
            if node.name == "import":
                self._import(node)
            elif node.name == "beans":
                active = values.words(self.placeholders.get("spring.profiles.active") or "default")
                wanted = node.attributes.get("profile", "").replace(",", " ").split()
                if not wanted or any((name.lstrip("!") in active) != name.startswith("!") for name in wanted):
                    self.collect(node)
                else:
                    self.findings.note(
                        node.place, "these beans are skipped: spring.profiles.active lacks their profile"
                    )
            elif not _is_configurer(node):
                self.top_level.append(node)
                names = [node.attributes.get("id", "")]
                if node.name == "bean":
                    names += node.attributes.get("name", "").replace(",", " ").split()
                self.named |= dict.fromkeys(filter(None, names), node)

    def _import(self, node: Node) -> None:
        resource = self.fill(node.attributes.get("resource", ""), node.place, "import")
        if resource is None:
            return
        path = locate(resource, Path(node.place.file).parent)
        if path.name.startswith("jetty"):
            self.jetty = path, node.place
        elif len(self._seen) > MAX_IMPORTS:
            self.findings.error(node.place, f"more than {MAX_IMPORTS} files are imported")
        elif (real := Path(os.path.realpath(path))) not in self._seen:
            self._seen.add(real)
            self.files.add(path)
            if root := load(path, node.place, self.findings):
                self.collect(root)

    def _configure(self, node: Node) -> None:
        properties = {child.attributes.get("name", child.name): child for child in node.children}
        mode = (
            " ".join(_texts(properties["systemPropertiesModeName"])) if "systemPropertiesModeName" in properties else ""
        )
        if "OVERRIDE" in mode or "PropertyPlaceholderConfigurer" not in node.attributes.get("class", ""):
            self.placeholders.environment_wins = True
        if "properties" in properties:
            inline = [each for each in properties["properties"].walk() if "key" in each.attributes]
            self.placeholders.properties |= {
                each.attributes["key"]: each.attributes.get("value", each.text) for each in inline
            }
        locations = [(node.attributes.get(name, ""), node.place) for name in ("location", "locations")]
        for name in ("location", "locations"):
            if name in properties:
                locations += [(text, properties[name].place) for text in _texts(properties[name])]
        for text, place in locations:
            try:
                for resource in values.words(self.placeholders.fill(text)):
                    self._read_properties(resource, place)
            except ValueError as error:
                self._unread(place, f"a properties file cannot be found: {error}")

    def _read_properties(self, resource: str, place: Place) -> None:
        path = locate(resource, self.placeholders.conf)
        self.files.add(path)
        try:
            self.placeholders.properties |= read_properties(path, self.findings)
        except UnreadableError as error:
            self._unread(place, str(error))

    def _unread(self, place: Place, cause: str) -> None:
        self.placeholders.unread.append(cause)
        self.findings.note(place, f"{cause}; that matters only if a placeholder needs it")


def _is_configurer(node: Node) -> bool:
    return node.name == "property-placeholder" or node.attributes.get("class", "").endswith("PlaceholderConfigurer")


def _texts(node: Node) -> list[str]:
    return [text for each in node.walk() if (text := each.attributes.get("value", each.text))]
