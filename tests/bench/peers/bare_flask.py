"""A yardstick for the machine: a Flask view that only parses and answers."""

from flask import Flask, request

app = Flask(__name__)


@app.post("/echo")
def echo() -> dict:
    return request.get_json()
