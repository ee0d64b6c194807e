"""A yardstick for the machine: a Flask view that does nothing, served as our own pages are."""

import sys

import uvicorn
from a2wsgi import WSGIMiddleware
from flask import Flask, request

app = Flask(__name__)


@app.post("/echo")
def echo() -> dict:
    return request.get_json()


if __name__ == "__main__":
    uvicorn.run(WSGIMiddleware(app), host="127.0.0.1", port=int(sys.argv[1]), access_log=False, lifespan="off")
