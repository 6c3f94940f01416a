"""Uses the port in argv[1] as an application would. shop.t.k holds ann and bob."""

import sys
from collections.abc import Callable
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

FILTER = "shop.t.k"
NO_RETRY = Retry(NoBackoff(), 0)


def connect(protocol: int, password: str | None = "sesame", **options: Any) -> Any:  # noqa: ANN401
    """The result is untyped, because redis-py's types do not say which replies are awaited."""
    return redis.Redis(
        "127.0.0.1",
        int(sys.argv[1]),
        protocol=protocol,
        password=password,
        retry=NO_RETRY,
        **options,
    )


def error_of(call: Callable[[], object]) -> str:
    try:
        result = call()
    except redis.RedisError as error:
        return f"{type(error).__name__}: {error}"
    raise AssertionError(f"expected an error, and got {result!r}")


def check(protocol: int) -> None:
    client = connect(protocol, username="default", client_name="shop", db=3)
    assert client.ping()
    assert client.client_getname() in ("shop", b"shop")
    assert client.info()["loading"] == 0
    assert client.command()["bf.exists"]["first_key_pos"] == 1

    bloom = connect(protocol).bf()
    assert [bloom.exists(FILTER, "ann"), bloom.exists(FILTER, "eve")] == [1, 0]
    assert bloom.mexists(FILTER, "bob", "eve") == [1, 0]
    assert bloom.card(FILTER) == 2
    info = bloom.info(FILTER)
    assert (info[b"Number of items inserted"] if isinstance(info, dict) else info.insertedNum) == 2

    for transaction in (True, False):
        pipeline = client.pipeline(transaction=transaction)
        for key in ["ann", "eve"] * 1000:
            pipeline.bf().exists(FILTER, key)
        assert pipeline.execute() == [1, 0] * 1000

    assert "not found" in error_of(lambda: bloom.exists("shop.t.other", "eve"))
    assert "keys come from the table" in error_of(lambda: bloom.add(FILTER, "eve"))
    assert "keys come from the table" in error_of(lambda: bloom.reserve(FILTER, 0.01, 10))
    assert error_of(connect(protocol, "wrong").ping).startswith("AuthenticationError")
    assert error_of(connect(protocol, None).ping).startswith("AuthenticationError")


if __name__ == "__main__":
    for version in (2, 3):
        check(version)
        print(f"RESP{version} passed")
