"""An OpenID Connect provider that others wrote, on loopback, with switches for what can go wrong."""

import json
import secrets
import threading
import time
import warnings
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import contextmanager
from hashlib import sha256
from operator import attrgetter
from unittest.mock import patch

import aiohttp
import flask
from authlib.oauth2 import OAuth2Request
from joserfc import jwt
from joserfc.jwk import RSAKey
from werkzeug.serving import make_server
from yarl import URL

with warnings.catch_warnings(record=True):  # it uses a part of Authlib that is deprecated
    import oidc_provider_mock
    from oidc_provider_mock._app import OpenIDCode

ROLES = (
    "platform=*:platform_admin; support=*:viewer;"
    "{workspace}-viewers={workspace}:viewer; {workspace}-operators={workspace}:operator;"
    "{workspace}-admins={workspace}:admin"
)


class Provider:
    def __init__(self):
        self.app = oidc_provider_mock.app(require_client_registration=True, require_nonce=True)
        self.app.before_request(self._before)
        self.app.after_request(self._after)
        self.server = make_server("127.0.0.1", 0, self.app, threaded=True)
        # By another name than the console's, so that a browser takes it for another site.
        self.url = f"http://localhost:{self.server.server_port}"
        self._challenges, self._key = set(), None
        self.reset()

    def reset(self):
        self.down = False
        self.forged = {}
        """Claims that replace those of each ID token. None leaves one out."""
        self.signs_with = None
        """A key that it does not publish."""
        self.gives_refresh_tokens = True
        self.rotates = False
        """Whether a refresh token is good once, and brings a new one and an ID token."""
        self.refreshes, self.issued = 0, []
        self.answering = threading.Event()
        """While it is clear, a refresh takes effect and its answer waits."""
        self.answering.set()

    def settings(self, console_url):
        """Registers a console, and returns the settings for it."""
        body = {"redirect_uris": [f"{console_url}/sign-on/callback"]}
        client = self.app.test_client().post("/oauth2/clients", json=body, base_url=self.url).json
        return {
            "url": console_url,
            "oidc_issuer": self.url,
            "oidc_client_id": client["client_id"],
            "oidc_client_secret": client["client_secret"],
            "oidc_roles": ROLES,
        }

    def person(self, *mapped, sub=None, **claims):
        """Adds or replaces a person, and returns their `sub`. Their address is made of it unless given."""
        sub = sub or f"sub{secrets.token_hex(4)}"
        claims = {"email": f"{sub}@example.com", "groups": list(mapped)} | claims
        claims = {name: value for name, value in claims.items() if value is not None}
        self.app.test_client().put(f"/users/{sub}", json=claims, base_url=self.url)
        return sub

    def disable(self, sub):
        self.app.test_client().post(f"/users/{sub}/revoke-tokens", base_url=self.url)

    def rotate_key(self):
        self._key = type(self._storage.jwk).generate_key(is_private=True)

    def _before(self):
        self._storage, request = flask.g.oidc_provider_mock_storage, flask.request
        self._storage.jwk = self._key or self._storage.jwk
        if self.down:
            return "Down", 503
        # The mock ignores PKCE.
        if request.args.get("code_challenge_method") == "S256":
            self._challenges.add(request.args["code_challenge"])
        if request.form.get("grant_type") == "authorization_code":
            digest = sha256(request.form.get("code_verifier", "").encode()).digest()
            if urlsafe_b64encode(digest).decode().rstrip("=") not in self._challenges:
                return {"error": "invalid_grant"}, 400
        return None

    def _after(self, response):
        if flask.request.path != "/oauth2/token" or response.status_code != 200:
            return response
        tokens = response.json
        if used := flask.request.form.get("refresh_token"):
            self.refreshes += 1
            tokens |= self._rotated(used) if self.rotates else {}
            self.answering.wait(60)
        if "id_token" in tokens and (self.forged or self.signs_with):
            claims = json.loads(urlsafe_b64decode(tokens["id_token"].split(".")[1] + "==")) | self.forged
            tokens["id_token"] = self._signed({name: one for name, one in claims.items() if one is not None})
        if not self.gives_refresh_tokens:
            del tokens["refresh_token"]
        self.issued += [value for name, value in tokens.items() if name.endswith("_token")]
        return flask.jsonify(tokens)

    def _rotated(self, used):
        old, now = self._storage.remove_refresh_token(used), int(time.time())
        new = type(old)(**vars(old) | {"token": secrets.token_urlsafe()})
        self._storage.store_refresh_token(new)
        claims = {"iss": self.url, "sub": old.user_id, "aud": old.client_id, "iat": now, "exp": now + 60}
        return {"refresh_token": new.token, "id_token": self._signed(old.get_user().claims | claims)}

    def _signed(self, claims):
        key = self.signs_with or RSAKey.import_key(self._storage.jwk.as_dict(is_private=True))
        return jwt.encode({"alg": "RS256", "kid": key.kid or key.thumbprint()}, claims, key)


@contextmanager
def _on_todays_authlib():
    """The mock's last release for Python 3.11 uses three names that Authlib 1.10 has replaced."""
    moved = {name: property(attrgetter(f"payload.{name}")) for name in ("data", "redirect_uri")}
    config = {
        "get_client_claims": lambda grant, _: {"iss": grant.get_jwt_config(None)["iss"]},
        "resolve_client_private_key": lambda grant, _: grant.get_jwt_config(None)["key"],
    }
    with patch.multiple(OAuth2Request, create=True, **moved), patch.multiple(OpenIDCode, **config):
        yield


@contextmanager
def providing():
    provider = Provider()
    thread = threading.Thread(target=provider.server.serve_forever, args=(0.05,))
    thread.start()
    try:
        with _on_todays_authlib():
            yield provider
    finally:
        provider.server.shutdown()
        thread.join()
        provider.server.server_close()


async def way_back(visitor, sub, next="", **form):
    """The path to which the provider sends this browser."""
    there = (await visitor.send("GET", "/sign-on", {"next": next})).location
    async with (
        aiohttp.ClientSession() as session,
        session.post(there, data={"sub": sub, **form}, allow_redirects=False) as response,
    ):
        return str(URL(response.headers["Location"]).relative())


async def sign_on(visitor, sub, **more):
    return await visitor.get(await way_back(visitor, sub, **more))
