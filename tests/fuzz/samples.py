"""Valid input for the fuzzers to damage."""

AMOUNTS = ["8.50", "$1,200.50", "USD 0.000000001", "1e3", ".5 $", "100000000"]
DURATIONS = ["90", "1h 30m", "1,000 ms", "0.5 days, 2 hours", "366d"]
DESTINATIONS = [
    "api.example.com",
    "https://user:word@API.example.com:8443/v1/../a%2Fb;x?token=abc#top",
    "http://[::ffff:192.0.2.1]:80/",
    "0xc0.0.2.1",
    "b\xfccher.example/stra\xdfe",
    "file:///srv/app/../data",
    "/srv/app/notes.txt",
]
RECIPIENTS = [
    "ann@example.com",
    '"Lee, Ann" <Ann@Example.COM>; mailto:bob@b\xfccher.example',
    "+1 (555) 010-0100",
    "#support, @ann",
]
# Text that the masking reads.
SECRETS = [
    "curl -H 'Authorization: Bearer abcdef0123456789' https://ann:word@example.com/?api_key=abc123",
    'export DB_PASSWORD="two words" --token abc {"secret": "x"} sk-abcdefghijklmnopqrstuvwx eyJhbGciOi.eyJzdWIi.c2ln',
    "-----BEGIN PRIVATE KEY-----\nMIIEvQ\n-----END PRIVATE KEY-----",
]
