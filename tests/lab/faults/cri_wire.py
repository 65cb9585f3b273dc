"""Just enough of CRI's encoding for a proxy and a fake, and a client: cri_wire.py SOCKET METHOD ID VERBOSE."""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Callable

import grpc

SERVICE = "/runtime.v1.RuntimeService/"


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def id_in(request: bytes) -> str:
    """The id that most requests start with."""
    return request[2:2 + request[1]].decode(errors="replace") if request[:1] == b"\n" else ""


def serve(socket: str, answer: Callable[[str, bytes, grpc.ServicerContext], bytes]) -> None:
    class Everything(grpc.GenericRpcHandler):
        def service(self, details: grpc.HandlerCallDetails) -> grpc.RpcMethodHandler:
            return grpc.unary_unary_rpc_method_handler(lambda body, context: answer(details.method, body, context))

    server = grpc.server(ThreadPoolExecutor(8), handlers=[Everything()])
    server.add_insecure_port(f"unix://{socket}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    path, method, container, verbose = sys.argv[1:]
    call = grpc.insecure_channel(f"unix://{path}").unary_unary(SERVICE + method)
    try:
        print(call(field(1, container) + field(2, int(bool(verbose))) if container else b"", timeout=30))
    except grpc.RpcError as error:
        print(error.code().name)
