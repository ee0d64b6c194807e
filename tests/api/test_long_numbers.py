import pytest


@pytest.mark.parametrize(
    ("sign", "digits", "status"), [("", 4300, 200), ("-", 4299, 200), ("-", 4300, 422), ("", 4301, 400)]
)
def test_a_long_number_is_refused_or_else_can_be_read_back(agent, person, sign, digits, status):
    body = f'{{"name": "t", "arguments": {{"n": {sign}{"9" * digits}}}}}'
    assert agent.send("POST", f"/v1/runs/{agent.open()['id']}/actions", raw=body).status == status
    assert len(person.get("/v1/cards")["items"]) == (status == 200)
