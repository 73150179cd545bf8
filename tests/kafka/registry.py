"""The few calls of a Schema Registry that a reader makes, served on loopback."""

import base64
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas = []
        self.credentials = None
        self.outage = None  # a status to answer with, or "hang up"
        self.requests = 0
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def add(self, kind, schema, subject=None, references=()):
        """Register a schema, Protobuf as a FileDescriptorProto, and return a message's prefix."""
        if kind == "PROTOBUF":
            text = base64.b64encode(schema.SerializeToString()).decode()
        else:
            text = json.dumps(schema)
        number = len(self.schemas) + 1
        entry = {"id": number, "guid": str(uuid.UUID(int=number)), "schema": text, "version": 1}
        entry["subject"] = subject or f"subject{number}"
        entry["references"] = [{"name": name, "subject": name, "version": 1} for name in references]
        self.schemas.append(entry if kind == "AVRO" else {**entry, "schemaType": kind})
        return b"\0" + number.to_bytes(4)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        if self.server.outage == "hang up":
            return
        status, body = self._answer(self.server)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def _answer(self, registry):
        if registry.outage:
            return registry.outage, {"error_code": 50001, "message": "Error in the backend"}
        given = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if registry.credentials and given.decode() != registry.credentials:
            return 401, {"error_code": 401, "message": "Unauthorized"}
        url = urlsplit(self.path)
        if not url.path.startswith(("/schemas/", "/subjects/")):
            return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        for entry in registry.schemas:
            if url.path in (
                f"/schemas/ids/{entry['id']}",
                f"/schemas/guids/{entry['guid']}",
                f"/subjects/{entry['subject']}/versions/1",
            ):
                as_text = parse_qs(url.query).get("format") != ["serialized"]
                if entry.get("schemaType") == "PROTOBUF" and as_text:
                    return 200, {**entry, "schema": 'syntax = "proto3"; // and so on'}
                return 200, entry
        return 404, {"error_code": 40403, "message": "Schema not found"}

    def log_message(self, *_):
        pass
