"""The brokers that are measured, and the files that they start from. Every listener is on loopback."""

import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

ACTIVEMQ_HOME = os.environ.get("ACTIVEMQ_HOME", "/usr/share/activemq")
JVM = "java -Xmx1g -XX:-UseDynamicNumberOfCompilerThreads"  # compiler threads that end would take their time along

_ACTIVEMQ_XML = """\
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="
         http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
         http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="{name}" useJmx="false" dataDirectory="{data}">
    {network}
    <persistenceAdapter><kahaDB directory="{store}" {store_options}/></persistenceAdapter>
    <transportConnectors>{listeners}</transportConnectors>
  </broker>
</beans>
"""
_NETWORK = '<networkConnectors><networkConnector uri="static:({})" networkTTL="{}"/></networkConnectors>'

# With its default limit on queued messages, Mosquitto would drop some.
_MOSQUITTO_CONF = "listener {} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\nset_tcp_nodelay true\n"


@dataclass(frozen=True)
class Layout:
    folder: Path
    ports: dict[str, int]
    """By scheme."""
    store: Path
    store_options: str = ""
    bridge_to: str = ""
    hops: int = 1

    def url(self, scheme: str = "tcp") -> str:
        return f"{scheme}://127.0.0.1:{self.ports[scheme]}"


@dataclass(frozen=True)
class Contender:
    """`command` has `{config}` for the file, and may have `{dir}` for its folder."""

    name: str
    command: str
    schemes: tuple[str, ...]

    def prepare(self, layout: Layout) -> list[str]:
        """Writes the file, and returns the command."""
        config = self._write(layout)
        words = shlex.split(self.command)
        return [word.replace("{config}", str(config)).replace("{dir}", str(layout.folder)) for word in words]

    def _write(self, layout: Layout) -> Path:
        path = layout.folder / "activemq.xml"
        listeners = [f'<transportConnector name="{scheme}" uri="{layout.url(scheme)}"/>' for scheme in layout.ports]
        path.write_text(
            _ACTIVEMQ_XML.format(
                name=layout.folder.name,
                data=layout.folder / "data",
                network=_NETWORK.format(layout.bridge_to, layout.hops) if layout.bridge_to else "",
                store=layout.store,
                store_options=layout.store_options,
                listeners="".join(listeners),
            )
        )
        return path


class _Mosquitto(Contender):
    def _write(self, layout: Layout) -> Path:
        path = layout.folder / "mosquitto.conf"
        path.write_text(_MOSQUITTO_CONF.format(layout.ports["mqtt"]))
        return path


ACTIVEMQ = Contender(
    "ActiveMQ",
    f"{JVM} -Dactivemq.home={ACTIVEMQ_HOME} -Dactivemq.base={{dir}} -Dactivemq.conf={{dir}} "
    f"-Dactivemq.data={{dir}}/data -jar {ACTIVEMQ_HOME}/bin/activemq.jar start xbean:file:{{config}}",
    ("tcp", "stomp"),
)
MOSQUITTO = _Mosquitto("Mosquitto", f"{shutil.which('mosquitto') or '/usr/sbin/mosquitto'} -c {{config}}", ("mqtt",))
WAYSTATION = Contender(
    "Waystation",
    f"{shlex.quote(sys.executable)} -m waystation run {{config}} --console off",
    ("tcp", "stomp", "amqp", "mqtt"),
)
