"""Asks for pages and sends forms as a browser without JavaScript does."""

from dataclasses import dataclass, field
from html.parser import HTMLParser
from http.cookies import SimpleCookie

from yarl import URL


class Reply(HTMLParser):
    """`forms` holds what each form would send as it stands, by its action."""

    def __init__(self, response, text):
        super().__init__()
        self.status, self.headers, self.text = response.status, response.headers, text
        self.location, self.forms, self.tags, self._name = response.headers.get("Location"), {}, [], None
        self.feed(text)

    def handle_starttag(self, tag, pairs):
        attributes = dict(pairs)
        self.tags.append((tag, attributes))
        if tag == "form":
            self._form = self.forms[attributes.get("action")] = {}
        elif tag == "input" and attributes.get("type") != "checkbox":
            self._form[attributes["name"]] = attributes.get("value", "")
        elif tag in ("select", "textarea"):
            self._name = attributes["name"]
            self._form[self._name] = ""
        elif tag == "option" and "selected" in attributes:
            self.tags.append(("selected", attributes))

    def handle_data(self, text):
        if self._name and self.tags[-1][0] in ("selected", "textarea") and not self._form[self._name]:
            self._form[self._name] = text.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._name = None


@dataclass
class Visitor:
    client: object
    cookies: dict = field(default_factory=dict)
    csrf: str = ""

    @classmethod
    async def signed_in(cls, client):
        visitor = cls(client)
        assert (await visitor.sign_in(client.token)).status == 303
        visitor.csrf = (await visitor.get("/sign-in")).forms["/sign-in"]["csrf"]
        return visitor

    @property
    def home(self):
        return f"/w/{self.client.name}"

    async def sign_in(self, token, **more):
        form = (await self.get("/sign-in")).forms["/sign-in"]
        return await self.post("/sign-in", form | {"token": token} | more)

    async def send(self, method, path, form=None, headers=None):
        form = {"csrf": self.csrf} | (form or {})
        given = {"data": form} if method == "POST" else {}
        url = URL(path) if method == "POST" else URL(path).update_query(form).without_query_params("csrf")
        cookie = "; ".join(f"{name}={value}" for name, value in self.cookies.items() if value)
        async with self.client.session.request(
            method, url, headers={"Cookie": cookie, **(headers or {})}, allow_redirects=False, **given
        ) as response:
            for line in response.headers.getall("Set-Cookie", ()):
                self.cookies |= {name: morsel.value for name, morsel in SimpleCookie(line).items()}
            return Reply(response, await response.text())

    async def get(self, path, headers=None):
        return await self.send("GET", path, headers=headers)

    async def post(self, path, form=None):
        return await self.send("POST", path, form)
