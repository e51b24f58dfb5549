"""Who may use the console."""

import hmac

from aiohttp import BasicAuth, web
from aiohttp.typedefs import Handler, Middleware

from waystation.model.settings.plugins import User


def guard(users: tuple[User, ...]) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not request.path.startswith("/health/"):
            try:
                given = BasicAuth.decode(request.headers.get("Authorization", ""), "utf-8")
            except ValueError:
                given = BasicAuth("")
            if not any(
                user.name == given.login and hmac.compare_digest(user.password.encode(), given.password.encode())
                for user in users
            ):
                raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="Waystation"'})
        return await handler(request)

    return check
