"""A strict OpenID Connect provider on loopback. To a browser, its `localhost` is another site than the server."""

import base64
import hashlib
import secrets
import threading
import time
from urllib.parse import unquote_plus, urlencode

import flask
import requests
from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey
from werkzeug.serving import make_server

from tests.web.visitor import Visitor

_CLIENT = ("approvals", "the-secret-from-the-provider")
_FORM = """<!doctype html><title>Provider</title>
<form method="post"><input name="sub" aria-label="Subject"><button>Authorize</button></form>"""


class Provider:
    """It checks the client's secret, the redirect address and PKCE, and takes each code once.

    `rewrite` maps a path to a function that changes the JSON of its answer, and "id_token" to one for those claims.
    """

    def __enter__(self):
        self.rewrite, self._people, self._codes, self._tokens = {}, {}, {}, {}
        self.key = RSAKey.generate_key(2048, auto_kid=True)
        app = flask.Flask(__name__)
        app.get("/.well-known/openid-configuration")(self._describe)
        app.route("/authorize", methods=["GET", "POST"])(self._authorize)
        app.post("/token")(self._token)
        app.get("/userinfo")(self._user_info)
        app.get("/keys")(self._keys)
        app.after_request(self._rewritten)
        self._server = make_server("127.0.0.1", 0, app, threaded=True)
        self.url = f"http://localhost:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def settings(self, **more):
        values = {"issuer": self.url, "client_id": _CLIENT[0], "client_secret": _CLIENT[1]} | more
        return {f"APPROVALS_OIDC_{name.upper()}": value for name, value in values.items()}

    def know(self, subject, **claims):
        """By default their email is verified, and is the subject's at example.com. None leaves a claim out."""
        claims = {"sub": subject, "email": f"{subject}@example.com", "email_verified": True} | claims
        self._people[subject] = {name: value for name, value in claims.items() if value is not None}

    def way_back(self, visitor, next_path="/", **form):
        """Starts at the server and fills in the provider's form. Returns the address that it sends them back to."""
        there = visitor.get(f"/sso?{urlencode({'next': next_path})}", allow_redirects=False).headers["Location"]
        assert there.startswith(self.url), there
        with requests.Session() as http:
            http.trust_env = False
            return http.post(there, form, allow_redirects=False).headers["Location"]

    def sign_in(self, server, subject, **claims):
        """A new visitor, whose `landed` is the page on which they ended."""
        self.know(subject, **claims)
        visitor = Visitor(server)
        visitor.landed = visitor.get(self.way_back(visitor, sub=subject))
        return visitor

    def _describe(self):
        paths = {"authorization_endpoint": "authorize", "token_endpoint": "token", "userinfo_endpoint": "userinfo"}
        endpoints = {name: f"{self.url}/{path}" for name, path in (paths | {"jwks_uri": "keys"}).items()}
        return {"issuer": self.url, "id_token_signing_alg_values_supported": ["RS256"], **endpoints}

    def _keys(self):
        return KeySet([self.key]).as_dict(private=False)

    def _authorize(self):
        asked, subject = flask.request.args, flask.request.form.get("sub")
        assert (asked["response_type"], asked["client_id"]) == ("code", _CLIENT[0])
        assert asked["code_challenge_method"] == "S256"
        assert {"openid", "email"} <= set(asked["scope"].split())
        if flask.request.method == "GET":
            return _FORM
        code = secrets.token_urlsafe()
        self._codes[code] = subject, asked
        answer = {"code": code} if subject else {"error": "access_denied"}
        return flask.redirect(f"{asked['redirect_uri']}?{urlencode(answer | {'state': asked['state']})}", 303)

    def _token(self):
        form, client = flask.request.form, flask.request.authorization
        if (unquote_plus(client.username), unquote_plus(client.password)) != _CLIENT:
            return {"error": "invalid_client"}, 401
        subject, asked = self._codes.pop(form["code"], (None, None))
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
        if not subject or (proof, form["redirect_uri"]) != (asked["code_challenge"], asked["redirect_uri"]):
            return {"error": "invalid_grant"}, 400
        access_token, now = secrets.token_urlsafe(), int(time.time())
        self._tokens[access_token] = person = self._people[subject]
        claims = person | {"iss": self.url, "aud": _CLIENT[0], "iat": now, "exp": now + 300, "nonce": asked["nonce"]}
        id_token = jwt.encode(
            {"alg": "RS256", "kid": self.key.kid}, self.rewrite.get("id_token", dict)(claims), self.key
        )
        return {"access_token": access_token, "token_type": "Bearer", "expires_in": 300, "id_token": id_token}

    def _user_info(self):
        return self._tokens[flask.request.authorization.token]

    def _rewritten(self, response):
        change = self.rewrite.get(flask.request.path)
        return flask.make_response(change(response.json)) if change else response
