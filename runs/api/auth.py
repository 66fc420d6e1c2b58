from django.contrib.auth.models import User
from django.http import HttpRequest
from ninja.security import HttpBearer

from runs.api.models import Token
from runs.api.tokens import use_token


class ApiRequest(HttpRequest):
    """A request that `Bearer` has let through."""

    auth: Token
    user: User


class Bearer(HttpBearer):
    """Only a token counts here, never a session's cookie, so no other site can forge a request."""

    def __call__(self, request: HttpRequest) -> object:
        request.get_host()  # raises for a host that is not ours
        return super().__call__(request)

    def authenticate(self, request: HttpRequest, token: str) -> Token | None:
        found = use_token(token)
        if found:
            request.user = found.user
        return found
