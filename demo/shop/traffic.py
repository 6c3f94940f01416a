"""Visits the shop until stopped, and checks that each write can be read back at once."""

import argparse
import json
import logging
import random
import signal
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

VISITORS = 4
PAUSE_SECONDS = 0.1
REPORT_SECONDS = 5
# Longer than the ten seconds for which Sluice holds a write while the primary is away.
TIMEOUT_SECONDS = 20
# The rows of demo/mysql/primary/2-shop.sql.
PRODUCTS = 8
CUSTOMERS = 1000

log = logging.getLogger("traffic")

Json = dict[str, Any]


class RequestError(Exception):
    """The shop gave an error, or no answer."""


class StaleReadError(Exception):
    """A read did not show a write that had been acknowledged."""


class Shop:
    """The shop's API, and a count of what came of calling it."""

    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        # Docker hands the host's HTTP proxy to containers, and it cannot reach the shop.
        self._opener = build_opener(ProxyHandler({}))
        self._lock = threading.Lock()
        self._totals = Counter(requests=0, read_back=0, stale=0, errors=0)

    def count(self, name: str) -> None:
        with self._lock:
            self._totals[name] += 1

    def totals(self) -> str:
        with self._lock:
            return " ".join(f"{name}={total}" for name, total in self._totals.items())

    def find(self, path: str, form: bytes | None = None) -> Json | None:
        """The reply, or None for a 404. Nothing is retried, so that no failure is hidden."""
        self.count("requests")
        try:
            with self._opener.open(self._url + path, form, TIMEOUT_SECONDS) as response:
                reply: Json = json.load(response)
                return reply
        except (OSError, HTTPException, ValueError) as error:
            if isinstance(error, HTTPError) and error.code == HTTPStatus.NOT_FOUND:
                return None
            raise RequestError(f"{path}: {error}") from error

    def get(self, path: str, form: bytes | None = None) -> Json:
        reply = self.find(path, form)
        if reply is None:
            raise RequestError(f"{path}: not found")
        return reply

    def post(self, path: str, **fields: str) -> Json:
        return self.get(path, urlencode(fields).encode())

    def read_back(self, path: str, **written: object) -> None:
        reply = self.find(path)
        self.count("read_back")
        if reply is None or any(reply[name] != value for name, value in written.items()):
            raise StaleReadError(f"{path}: wrote {written}, read {reply}")


def known_address() -> str:
    return f"customer{random.randint(1, CUSTOMERS)}@example.com"


def new_address() -> str:
    return f"{uuid.uuid4().hex}@example.com"


def browse(shop: Shop) -> None:
    product = random.choice(shop.get("/")["products"])
    shop.get(f"/products/{product['id']}")


def log_in(shop: Shop) -> None:
    shop.get(f"/customers/{known_address()}")


def guess_address(shop: Shop) -> None:
    path = f"/customers/{new_address()}"
    if shop.find(path) is not None:
        raise RequestError(f"{path}: found a customer who never signed up")


def sign_up(shop: Shop) -> None:
    email = new_address()
    # The miss comes first, so that a remembered one would show as a stale read.
    shop.find(f"/customers/{email}")
    customer = shop.post("/customers", email=email)
    shop.read_back(f"/customers/{email}", id=customer["id"])


def buy(shop: Shop) -> None:
    product = shop.get(f"/products/{random.randint(1, PRODUCTS)}")
    order = shop.post(f"/customers/{known_address()}/buy/{product['id']}")
    path = f"/orders/{order['id']}"
    shop.read_back(path, product=product["name"], shipped=False)
    shop.read_back(f"{path}/payment", cents=product["cents"])
    shop.post(f"{path}/ship")
    shop.read_back(path, shipped=True)


WEIGHTS: dict[Callable[[Shop], None], int] = {
    browse: 50,
    guess_address: 25,
    log_in: 17,
    buy: 5,
    sign_up: 3,
}


def visit(shop: Shop) -> None:
    while True:
        (action,) = random.choices(list(WEIGHTS), list(WEIGHTS.values()))
        try:
            action(shop)
        except StaleReadError as error:
            shop.count("stale")
            log.error("stale read in %s: %s", action.__name__, error)
        except Exception as error:
            # Whatever it is, a visitor that died of it would leave the totals looking clean.
            shop.count("errors")
            log.error("%s failed: %r", action.__name__, error)
            time.sleep(1)
        time.sleep(random.expovariate(1 / PAUSE_SECONDS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="the shop, such as http://127.0.0.1:8000")
    shop = Shop(parser.parse_args().url)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")

    # A container's first process ignores the signals that it has no handler for.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for _ in range(VISITORS):
            threading.Thread(target=visit, args=(shop,), daemon=True).start()
        while True:
            time.sleep(REPORT_SECONDS)
            log.info(shop.totals())
    except KeyboardInterrupt:
        log.info(shop.totals())


if __name__ == "__main__":
    main()
