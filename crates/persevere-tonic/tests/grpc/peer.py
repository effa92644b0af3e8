"""The shop.Prices service on grpcio, with no generated code.

    peer.py serve                 prints its port, and serves until its input closes
    peer.py retry PORT ITEM...    calls Get for each item under a retryPolicy, and prints the codes
    peer.py plain PORT ITEM...    the same with no retryPolicy
    peer.py call PORT METHOD ITEM TIMEOUT    makes one call, and prints its quotes and its code
"""

import collections
import concurrent.futures
import json
import signal
import sys
import threading

import grpc

CODES = {code.value[0]: code for code in grpc.StatusCode}
RETRY_POLICY = {
    "maxAttempts": 4,
    "initialBackoff": "0.01s",
    "maxBackoff": "0.05s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE", "ABORTED"],
}


# Every length and number here is below 128, so each is one byte of protobuf.
def encode_query(item):
    return bytes([0x0A, len(item)]) + item.encode()


def decode_query(data):
    end = 2 + data[1]
    return data[2:end].decode(), decode_number(data[end:])


def encode_quote(cents):
    return bytes([0x08, cents])


def decode_number(data):
    return data[1] if data else 0


class Shop:
    """An item is a caller's name and a script, such as `ours 14 14:250 0`: a code for each attempt,
    with a pushback after a colon. `report ITEM` fails with what the attempts for that item sent."""

    def __init__(self):
        self.seen = collections.defaultdict(list)

    def get(self, query, context):
        item, _ = query
        if item.startswith("report "):
            context.abort(CODES[9], " ".join(self.seen[item.removeprefix("report ")]))
        sent, seen = dict(context.invocation_metadata()), self.seen[item]
        steps = item.split()[1:]
        step = steps[min(len(seen), len(steps) - 1)]
        # The clients' deadlines are whole hours, so that the speed of the machine does not show.
        hours = round(context.time_remaining() / 3600)
        seen.append(f"{sent.get('grpc-previous-rpc-attempts', '-')},{sent.get('tenant')},{hours}h")

        if step == "hang":
            ended = threading.Event()
            if context.add_callback(ended.set):
                ended.wait(60)
            return 0
        if step == "headers":
            context.send_initial_metadata([("began", "yes")])
            step = "14"
        code, has_pushback, pushback = step.partition(":")
        if has_pushback:
            context.set_trailing_metadata([("grpc-retry-pushback-ms", pushback)])
        if code != "0":
            context.abort(CODES[int(code)], "scripted")
        return len(seen)

    def watch(self, query, context):
        yield from range(query[1], query[1] + 3)
        context.abort(grpc.StatusCode.UNAVAILABLE, "moving to another node")

    def sum(self, queries, _):
        return sum(number for _, number in queries)


def serve():
    shop, codec = Shop(), (decode_query, encode_quote)
    methods = {
        "Get": grpc.unary_unary_rpc_method_handler(shop.get, *codec),
        "Watch": grpc.unary_stream_rpc_method_handler(shop.watch, *codec),
        "Sum": grpc.stream_unary_rpc_method_handler(shop.sum, *codec),
    }
    handler = grpc.method_handlers_generic_handler("shop.Prices", methods)
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(8), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    sys.stdin.read()
    server.stop(0)


def connect(port, *options):
    return grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0), *options])


def get_each(channel, items):
    get = channel.unary_unary("/shop.Prices/Get", encode_query)
    for item in items:
        print(get.future(item, timeout=2 * 3600, metadata=[("tenant", "a")]).code().value[0])


def retry(port, *items):
    config = json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": RETRY_POLICY}]})
    get_each(connect(port, ("grpc.service_config", config)), items)


def plain(port, *items):
    get_each(connect(port), items)


def call(port, method, item, timeout):
    # On the wire, a unary response is a stream of one.
    start = connect(port).unary_stream(f"/shop.Prices/{method}", encode_query, decode_number)
    quotes = start(item, timeout=json.loads(timeout))
    try:
        for cents in quotes:
            print(cents, end=" ")
    except grpc.RpcError:
        pass
    print(quotes.code().name)


# A call that stalls must fail its test, not hang it.
signal.alarm(120)
{"serve": serve, "retry": retry, "plain": plain, "call": call}[sys.argv[1]](*sys.argv[2:])
