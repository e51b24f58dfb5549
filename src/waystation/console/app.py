"""The console's routes."""

import time
from collections.abc import Callable

from aiohttp import web

from waystation.console.security import guard
from waystation.core.broker import Broker
from waystation.core.queue import Queue
from waystation.core.topic import Topic
from waystation.model.destination import QUEUE, TOPIC, Destination
from waystation.model.settings.plugins import User


def make_app(users: tuple[User, ...], active: Callable[[], Broker | None]) -> web.Application:
    async def live(_: web.Request) -> web.Response:
        return web.Response(text="live\n")

    async def ready(_: web.Request) -> web.Response:
        return web.Response(text="active\n") if active() else web.Response(status=503, text="standby\n")

    async def read(request: web.Request) -> web.Response:
        asked = await request.json()
        keys = dict(pair.split("=", 1) for pair in asked["mbean"].partition(":")[2].split(","))
        broker = active()
        destination = Destination(QUEUE if keys["destinationType"] == "Queue" else TOPIC, keys["destinationName"])
        found = broker.destinations.find(destination) if broker else None
        if found is None:
            return web.json_response({"request": asked, "status": 404, "error": "No such MBean"})
        counters = found.totals() if isinstance(found, Topic) else found.counters
        value = {
            "QueueSize": found.message_count(),
            "EnqueueCount": counters.enqueued,
            "DequeueCount": counters.dequeued,
            "InFlightCount": found.size - found.ready if isinstance(found, Queue) else 0,
            "ForwardCount": counters.forwarded,
            "ExpiredCount": counters.expired,
            "ConsumerCount": found.consumer_count(),
            "ProducerCount": found.producer_count,
        }
        return web.json_response({"request": asked, "status": 200, "timestamp": int(time.time()), "value": value})

    app = web.Application(middlewares=[guard(users)])
    app.add_routes([web.get("/health/live", live), web.get("/health/ready", ready), web.post("/api/jolokia/", read)])
    return app
