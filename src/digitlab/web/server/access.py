"""Lets in only the person who started the lab, and only from the lab's own pages."""

import secrets

from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

OWN_NAMES = ("127.0.0.1", "localhost")
PARAMETER = "token"
WHERE_TO_FIND_IT = (
    "This lab needs its secret. Open the address that digitlab printed in the terminal where it "
    "was started; after that, any link to the lab works in this browser."
)
HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'; "
        b"frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-cache"),
]


class Secret:
    """The tokens that admit a browser, which are new for each start of the lab."""

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)
        # Other accounts can read a browser's command line, so the address there works only once.
        self.single_use: str | None = secrets.token_urlsafe(24)
        # Cookies ignore ports, and two labs may be open at once.
        self.cookie = f"digitlab-{secrets.token_hex(4)}"

    def is_token(self, offered: str | None) -> bool:
        return _matches(offered, self.token)

    def admits(self, offered: str | None) -> bool:
        if _matches(offered, self.single_use):
            self.single_use = None
            return True
        return self.is_token(offered)


def _matches(offered: str | None, secret: str | None) -> bool:
    return bool(offered and secret and secrets.compare_digest(offered.encode(), secret.encode()))


class Guard:
    def __init__(self, app: ASGIApp, secret: Secret) -> None:
        self.app, self.secret = app, secret

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *HEADERS]
            await send(message)

        instead = None if scope["type"] == "lifespan" else self._intercept(Request(scope))
        await (instead or self.app)(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        # A foreign Host is DNS rebinding, and a foreign Origin is another site's page calling us.
        if host.partition(":")[0] not in OWN_NAMES or origin not in (None, f"http://{host}"):
            return JSONResponse({"error": "the lab answers only its own pages"}, 403)
        offered = request.query_params.get(PARAMETER)
        has_cookie = self.secret.is_token(request.cookies.get(self.secret.cookie))
        if not (self.secret.admits(offered) or has_cookie):
            return PlainTextResponse(WHERE_TO_FIND_IT, 403)
        if offered is None or request.method != "GET":
            return None
        # The secret moves into a cookie, so that it is in no link that is copied from the page.
        query = request.url.remove_query_params(PARAMETER).query
        response = RedirectResponse(f"/?{query}" if query else "/", 303)
        response.set_cookie(self.secret.cookie, self.secret.token, httponly=True, samesite="lax")
        return response
