"""`waystation run`."""

import logging
import os
import sys

import click

from waystation.config.reader import read_configuration
from waystation.model.errors import StoreError
from waystation.server.errors import StartError
from waystation.server.process import run_process

log = logging.getLogger("waystation")

_LEVELS = {"error": logging.ERROR, "warning": logging.WARNING, "note": logging.INFO}


@click.command()
@click.argument("file", required=False)
@click.option("-D", "defines", multiple=True, metavar="NAME=VALUE", help="Fills a ${NAME} in the file.")
@click.option("--console", metavar="HOST:PORT|off", help="Where the console and Jolokia listen.")
def run(file: str | None, defines: tuple[str, ...], console: str | None) -> None:
    """Run a broker from FILE: an activemq.xml, or an Artemis broker.xml.

    With no FILE, it reads conf/activemq.xml if there is one. Otherwise it listens on loopback (OpenWire 61616,
    STOMP 61613) and keeps its journal in ./data.
    """
    logging.basicConfig(format="%(asctime)s %(levelname)-7s %(message)s", stream=sys.stderr)
    log.setLevel(logging.INFO)
    values = {name: value for name, _, value in (define.partition("=") for define in defines)}
    configuration = read_configuration(file, values, os.environ, console)
    for finding in configuration.findings:
        log.log(_LEVELS[finding.severity], "%s", finding)
    if configuration.settings is None:
        sys.exit(1)
    try:
        run_process(configuration.settings)
    except (StartError, StoreError) as error:
        log.error("%s", error)
        sys.exit(1)
