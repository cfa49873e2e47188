"""Mocks that behave as the providers' documentation says, and refuse what the providers would."""

import base64
import collections
import itertools
import json
import threading
import time

from origin import Bucket, Peak
from proxy import KEYS
from wire import LAST_CHUNK, event, reply, stream_head


class OpenAI:
    def __init__(self, rate=40):
        self.buckets = {key: Bucket(rate, rate) for key in KEYS}
        self.served = collections.Counter()

    def __call__(self, request):
        if request.key not in KEYS or request.line != "POST /v1/chat/completions HTTP/1.1":
            return reply(401, {"error": {"code": "invalid_api_key"}})
        bucket = self.buckets[request.key]
        admitted = bucket.take()
        fields = {"x-ratelimit-limit-requests": bucket.size, "x-ratelimit-remaining-requests": int(bucket.level),
                  "x-ratelimit-reset-requests": f"{(bucket.size - bucket.level) / bucket.rate:.3f}s"}
        if not admitted:
            return reply(429, {"error": {"code": "rate_limit_exceeded"}}, fields)
        prompt = request.json["messages"][0]["content"]
        self.served[prompt] += 1
        time.sleep(0.05)
        if not request.json.get("stream"):
            return reply(200, {"choices": [{"message": {"content": f"re: {prompt}"}}]}, fields)
        deltas = [event({"choices": [{"delta": {"content": text}}]}) for text in ("re: ", prompt)]
        return [stream_head(**fields), *deltas, event("[DONE]"), LAST_CHUNK]


class Anthropic:
    """A batch exists only for the key that made it."""

    def __init__(self):
        self.owner = None

    def __call__(self, request):
        if request["x-api-key"] not in KEYS:
            return reply(401, {"error": {"type": "authentication_error"}})
        if request.target == "/v1/messages":
            message = {"id": "msg_1", "role": "assistant", "content": [], "usage": {"input_tokens": 3}}
            events = [
                {"type": "message_start", "message": message},
                {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
                {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "hi"}},
                {"type": "message_stop"},
            ]
            return [stream_head(), *(event(each, each["type"]) for each in events), LAST_CHUNK]
        if request.method == "POST":
            self.owner = request["x-api-key"]
        if request["x-api-key"] != self.owner:
            return reply(404, {"error": {"type": "not_found_error"}})
        if request.target.endswith("/results"):
            return reply(200, json.dumps({"custom_id": "one"}) + "\n", {"Content-Type": "application/binary"})
        results = f"http://{request['host']}/v1/messages/batches/msgbatch_1/results"
        return reply(200, {"id": "msgbatch_1", "results_url": results})


class Gemini:
    """A file is uploaded in two steps, and exists only for the key that began it."""

    def __init__(self):
        self.owner = None

    def __call__(self, request):
        key, base = request["x-goog-api-key"], f"http://{request['host']}"
        if key in KEYS and request.target == "/upload/v1beta/files":
            self.owner = key
            return reply(200, "", {"X-Goog-Upload-URL": f"{base}{request.target}?upload_id=AHxI1nOJ4k2Tq0wXyz&"
                                                        "upload_protocol=resumable"})
        if key != self.owner:
            return reply(403, {"error": {"status": "PERMISSION_DENIED", "message": "not your file"}})
        if request.target.startswith("/upload/v1beta/files?upload_id="):
            return reply(200, {"file": {"name": "files/abc123", "uri": f"{base}/v1beta/files/abc123"}},
                         {"X-Goog-Upload-Status": "final"})
        answer = {"candidates": [{"content": {"parts": [{"text": "hi"}]}}]}
        return [stream_head(), event(answer), LAST_CHUNK] if "alt=sse" in request.target else reply(200, answer)


def github(request):
    if request.key not in KEYS:
        return reply(401, {"message": "Bad credentials"})
    page = int(request.target.partition("page=")[2] or 1)
    following = f'<http://{request["host"]}/repositories/1/issues?page={page + 1}>; rel="next"'
    return reply(200, [page], {"Link": following} if page < 3 else {})


class Tinify:
    """Paid accounts, which are billed past 500 rather than refused. An output belongs to the key that uploaded it."""

    def __init__(self, scheme="http"):
        self.scheme, self.counts, self.outputs = scheme, collections.Counter(), {}
        self.peaks, self.numbers = {key: Peak() for key in KEYS}, itertools.count()
        self.lock = threading.Lock()

    def __call__(self, request):
        user, _, key = base64.b64decode(request["authorization"].removeprefix("Basic ")).decode().partition(":")
        if user != "api" or key not in KEYS:
            return reply(401, {"error": "Unauthorized", "message": "Credentials are invalid"})
        with self.peaks[key], self.lock:
            if request.line.startswith("POST /shrink "):
                self.counts[key] += 1
                path = f"/output/image{next(self.numbers)}"
                self.outputs[key, path] = b"small " + request.body
                url = f"{self.scheme}://{request['host']}{path}"
                return reply(201, {"output": {"url": url}}, {"Location": url, "Compression-Count": self.counts[key]})
            if (key, request.target) not in self.outputs:
                return reply(404, {"error": "NotFound", "message": "No such output"})
            return reply(200, self.outputs[key, request.target],
                         {"Content-Type": "image/png", "Compression-Count": self.counts[key]})
