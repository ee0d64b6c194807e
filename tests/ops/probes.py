"""A server as its monitoring sees it."""

import urllib3
from prometheus_client.parser import text_string_to_metric_families

METRICS_TOKEN = "a-token-for-prometheus"
METRICS = {"APPROVALS_METRICS_TOKEN": METRICS_TOKEN}
RISKY = {"effect": "write", "environment": "production"}
IN_PRODUCTION = {
    "APPROVALS_PUBLIC_URL": "https://approvals.example.com",
    "APPROVALS_TRUSTED_PROXIES": "10.0.0.0/8, ::1",
    "APPROVALS_SMTP_HOST": "127.0.0.1",
    "APPROVALS_SMTP_SENDER": "approvals@example.com",
}


def get(url, **headers):
    """On a connection of its own."""
    with urllib3.PoolManager(retries=False, timeout=60) as pool:
        return pool.request("GET", url, headers={name.replace("_", "-"): value for name, value in headers.items()})


def scrape(url):
    """Each value by its name and its labels' values, as in `decisions_total deny blocked`."""
    response = get(f"{url}/metrics", authorization=f"Bearer {METRICS_TOKEN}")
    assert response.status == 200, response.data
    return {
        " ".join([sample.name.removeprefix("approvals_"), *filter(None, sample.labels.values())]): sample.value
        for family in text_string_to_metric_families(response.data.decode())
        for sample in family.samples
    }
