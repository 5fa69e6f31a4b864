"""A TCP proxy that lets a server execute a command, and then closes the connection instead of replying."""

import contextlib
import socket
import threading


class ReplyDropper(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.proxy_ports = {}
        self.pattern, self.skip_count, self.match_count = None, 0, 0

    def drop_reply(self, pattern, skip_count=0):
        """Drops the reply to one request that contains `pattern`, after `skip_count` such requests."""
        self.pattern, self.skip_count, self.match_count = pattern, skip_count, 0

    def get_proxy_port(self, server_port):
        if server_port not in self.proxy_ports:
            listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
            start_thread(self.accept_connections, listener, server_port)
            self.proxy_ports[server_port] = listener.getsockname()[1]
        return self.proxy_ports[server_port]

    def accept_connections(self, listener, server_port):
        while True:
            client, _ = listener.accept()
            server = socket.create_connection(("127.0.0.1", server_port))
            is_dropping = threading.Event()
            start_thread(self.forward_requests, client, server, is_dropping)
            start_thread(forward_replies, server, client, is_dropping)

    def forward_requests(self, client, server, is_dropping):
        while request := client.recv(1 << 16):
            if self.pattern and self.pattern in request:
                self.match_count += 1
                if self.match_count == self.skip_count + 1:
                    is_dropping.set()
            server.sendall(request)
        server.shutdown(socket.SHUT_RDWR)


def forward_replies(server, client, is_dropping):
    with client, server:
        while (reply := server.recv(1 << 16)) and not is_dropping.is_set():
            client.sendall(reply)
        client.shutdown(socket.SHUT_RDWR)


def start_thread(function, *args):
    def run_until_closed():
        with contextlib.suppress(OSError):
            function(*args)

    threading.Thread(target=run_until_closed, daemon=True).start()
