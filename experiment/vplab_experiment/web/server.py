"""The web server: the page's files, and the checks that come before any request is acted on."""

import json
import socket
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from http import HTTPStatus
from importlib import resources
from typing import Any, TypeVar

import anyio
import uvicorn
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from vplab_core import limits
from vplab_core.errors import Busy, Damaged, UserError
from vplab_core.storage.files import cause_of
from vplab_core.system.memory import keep_freed_memory
from vplab_participants.journals import soundness
from vplab_participants.journals.records import Person

from vplab_experiment.web import self_enrolment
from vplab_experiment.web.handler import RequestHandler
from vplab_experiment.web.links import TOKEN, admits
from vplab_experiment.web.pen import Data
from vplab_experiment.web.requests import BeginRequest, Consent, JoinRequest, Refused, StepRequest, Visitor, Welcome
from vplab_experiment.web.served import ServedStudy

Body = TypeVar("Body", bound=BaseModel)
Endpoint = Callable[[Request], Awaitable[Response]]
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}  # Windows' registry may have wrong ones
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_UPLOAD_S = 10
_THREADS = 3  # for steps, and as many again for heavy requests. More would only wait for each other
_KEEP_ALIVE_S = 75  # longer than most trials, so that one connection serves them all
_HEAVY = 10
"""A request that reads all of a person's records, or everyone's log, costs as much as this many steps."""
STEPS_PER_S = 20  # the rate at which an allowance fills up
_BURST = 150  # the steps in a full allowance
_VISIT_S = 10  # after this time a visitor's allowance is full again, and can be forgotten


@dataclass
class _Allowance:
    """A limit on the rate of one client's requests (a token bucket). Each request spends some steps."""

    left: float = _BURST
    since: float = field(default_factory=time.monotonic)

    def spend(self, steps: int) -> None:
        now = time.monotonic()
        self.left = min(self.left + (now - self.since) * STEPS_PER_S, _BURST)
        self.since = now
        if self.left < steps:
            raise Refused(HTTPStatus.TOO_MANY_REQUESTS)
        self.left -= steps


async def _read(request: Request, body_type: type[Body]) -> Body:
    """Return a request's body, and stop reading one that is too large or too slow."""
    content = b""
    try:
        with anyio.fail_after(_UPLOAD_S):
            async for chunk in request.stream():
                if len(content := content + chunk) > limits.REQUEST_BYTES:
                    raise Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        return body_type.model_validate_json(content)
    except (TimeoutError, ClientDisconnect):
        raise Refused(HTTPStatus.REQUEST_TIMEOUT) from None
    except ValidationError:
        raise Refused(HTTPStatus.UNPROCESSABLE_ENTITY) from None


def _file(content: bytes, media_type: str) -> Endpoint:
    async def endpoint(_request: Request) -> Response:
        return Response(content, media_type=media_type, headers=_HEADERS)

    return endpoint


class _Server:
    """Checks each request and routes it. `study` returns the study with its current settings."""

    def __init__(self, study: Callable[[], ServedStudy]) -> None:
        self._study = study
        self._threads = {steps: anyio.CapacityLimiter(_THREADS) for steps in (1, _HEAVY)}
        self._allowances: dict[str, _Allowance] = {}  # by the person's ID, once their link has proved right
        self._being_served: set[str] = set()
        self._visitors: dict[int, _Allowance] = {}  # by a hash of their IP address
        self._visitor_thread = anyio.CapacityLimiter(1)
        self._last_faults: dict[str, str] = {}

    def routes(self) -> list[Route]:
        handler = RequestHandler()
        files = {each.name: each for each in (resources.files(__package__) / "page").iterdir()}
        routes = [
            Route("/" + name.removesuffix("index.html"), _file(file.read_bytes(), _TYPES[suffix]))
            for name, file in files.items()
            if (suffix := name.rpartition(".")[2]) in _TYPES
        ]
        posts = {
            "form": self._for_visitor(Visitor, self_enrolment.form),
            "join": self._for_visitor(JoinRequest, self_enrolment.join),
            "welcome": self._for_person(Welcome, handler.welcome, steps=_HEAVY),
            "consent": self._for_person(Consent, handler.consent, steps=1),
            "begin": self._for_person(BeginRequest, handler.begin, steps=_HEAVY),
            "step": self._for_person(StepRequest, handler.step, steps=1),
        }
        routes += [Route(f"/api/{name}", endpoint, methods=["POST"]) for name, endpoint in posts.items()]
        return [*routes, Route("/api/words", self._words, methods=["POST"])]

    async def _words(self, _request: Request) -> Response:
        online = self._study().online
        settings = online.model_dump(include={"words", "id_parameter", "min_refresh_hz"})
        return JSONResponse(settings, headers=_HEADERS)

    def _tell_once(self, who: str, fault: str) -> None:
        """Tell the researcher why someone cannot go on, unless that was also the last reason given for them."""
        if self._last_faults.get(who) != fault:
            self._last_faults[who] = fault
            self._study().say(f"{who} cannot go on. {fault}")

    async def _reply(self, who: str, work: Awaitable[Data | bytes]) -> Response:
        """Turn a result or a failure into a response. Only the researcher is told why a study cannot go on."""
        try:
            reply = await work
            content = reply if isinstance(reply, bytes) else json.dumps(reply)
            return Response(content, media_type="application/json", headers=_HEADERS)
        except Refused as refusal:
            status, text = refusal.status, refusal.text
        except Busy:
            status, text = HTTPStatus.SERVICE_UNAVAILABLE, ""
        except UserError as error:
            self._tell_once(who, str(error))
            status, text = HTTPStatus.FORBIDDEN, ""
        except OSError as error:  # the page keeps its result, and tries again
            self._tell_once(who, cause_of(error))
            status, text = HTTPStatus.SERVICE_UNAVAILABLE, ""
        return JSONResponse({"text": text}, status, headers=_HEADERS)

    def _allowance_of(self, request: Request) -> _Allowance:
        """Return a visitor's allowance. Behind a proxy on this computer, their address is the one that it forwards."""
        lately = time.monotonic() - _VISIT_S
        self._visitors = {key: allowance for key, allowance in self._visitors.items() if allowance.since > lately}
        return self._visitors.setdefault(hash(request.client and request.client.host), _Allowance())

    def _for_visitor(self, body_type: type[Body], act: Callable[[ServedStudy, Body], Data]) -> Endpoint:
        """Return an endpoint for visitors who have no link. Their requests are acted on one at a time."""

        async def work(request: Request) -> Data:
            body = await _read(request, body_type)
            self._allowance_of(request).spend(_HEAVY)
            return await anyio.to_thread.run_sync(act, self._study(), body, limiter=self._visitor_thread)

        async def endpoint(request: Request) -> Response:
            return await self._reply("A visitor", work(request))

        return endpoint

    def _person_of_link(self, study: ServedStudy, label: str, secret: str) -> Person:
        """Return the person whose link this is. A wrong ID, a wrong secret and a person who has left get one reply."""
        try:
            person = study.register.read(label)
            if admits(secret, person):
                return person
        except Damaged as error:
            if label in self._allowances:
                self._tell_once(label, str(error))
        raise Refused(HTTPStatus.NOT_FOUND, study.online.words.dead_link)

    def _for_person(
        self, body_type: type[Body], act: Callable[[ServedStudy, Person, Body], Any], *, steps: int
    ) -> Endpoint:
        """Return an endpoint that checks a link, spends `steps` of its allowance, and acts under the person's lock."""

        def locked(study: ServedStudy, label: str, secret: str, body: Body) -> Any:
            with study.register.locking(label):
                return act(study, soundness.check_log(self._person_of_link(study, label, secret)), body)

        async def work(request: Request, label: str, secret: str) -> Any:
            study = self._study()
            self._person_of_link(study, label, secret)
            self._allowances.setdefault(label, _Allowance()).spend(steps)
            body = await _read(request, body_type)
            if label in self._being_served:  # so that one link takes up one thread at most
                raise Refused(HTTPStatus.TOO_MANY_REQUESTS)
            self._being_served.add(label)
            try:
                return await anyio.to_thread.run_sync(locked, study, label, secret, body, limiter=self._threads[steps])
            finally:
                self._being_served.remove(label)

        async def endpoint(request: Request) -> Response:
            token = TOKEN.fullmatch(request.headers.get("Authorization", "").removeprefix("Bearer "))
            label, secret = token.groups() if token else ("", "")
            return await self._reply(label, work(request, label, secret))

        return endpoint


def application(study: Callable[[], ServedStudy]) -> Starlette:
    """Return the web application of a study."""
    return Starlette(routes=_Server(study).routes())


def listen(host: str, port: int) -> socket.socket:
    """Open a listening socket. With port 0, the system chooses a free port."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on {host}, port {port} ({error}). Choose another --host or --port.") from None


def serve(study: Callable[[], ServedStudy], listening: socket.socket) -> None:
    """Answer requests until Ctrl-C. No request is logged, so no address of a volunteer is kept."""
    keep_freed_memory()
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else a reply's end waits some 40 ms
    config = uvicorn.Config(
        application(study),
        access_log=False,
        log_level="error",
        server_header=False,
        lifespan="off",
        timeout_keep_alive=_KEEP_ALIVE_S,
        timeout_graceful_shutdown=_UPLOAD_S,
    )
    uvicorn.Server(config).run(sockets=[listening])
