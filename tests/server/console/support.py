import re
from html import unescape

from nistor.demo import SHOP
from nistor.server import demo
from tests.support.database import ADMIN_TOKEN
from tests.support.estate import compile_folder


def publish_shop(database):
    demo.seed(database)
    compile_folder(database, SHOP)


def sign_in(client, token=ADMIN_TOKEN, then="/", **headers):
    form = {"token": token, "next": then}
    return client.post("/sign-in", data=form, headers=headers, follow_redirects=False)


def text_of(response):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def cards(response):
    return {unescape(key) for key in re.findall(r'data-card="([^"]*)"', response.text)}
