import pytest

from approvals import AlreadyDone, Denied, Pending

WRITE = {"effect": "write", "destination": "builds.example.com"}


def script(*steps):
    """Work that raises or returns each step in turn."""
    left = list(steps)

    def work(action):
        step = left.pop(0)
        if isinstance(step, Exception):
            raise step
        return step

    return work


def test_a_read_is_retried_when_the_service_allows(connect, recorded):
    run = connect().run()
    assert run.retry("fetch", script(OSError(), "page"), effect="read") == "page"
    assert list(filter(None, recorded(run))) == ["failed", "succeeded"]


def test_retries_end_at_the_allowance_and_keep_the_last_error(connect):
    last = OSError()
    with pytest.raises(Denied) as denial:
        connect().run().retry("build", script(OSError(), last), idempotency_token="t-1", **WRITE)
    assert (denial.value.reason, denial.value.__cause__) == ("retry_limit", last)


def test_an_unprotected_write_is_not_retried_without_a_person(connect):
    with pytest.raises(Pending) as pending:
        connect().run().retry("build", script(OSError()), wait=0, **WRITE)
    assert pending.value.card["reasons"] == ["ambiguous_retry"]


def test_other_errors_are_not_retried(connect):
    with pytest.raises(KeyError):
        connect().run().retry("fetch", script(KeyError(), "page"), on=OSError, effect="read")


def test_polling_returns_the_first_result_even_a_false_one(connect, recorded):
    run = connect().run()
    assert run.poll("check", script(None, None, 0), interval=0) == 0
    assert list(filter(None, recorded(run, "remote_state"))) == ["running", "running", "finished"]


def test_a_resumed_job_skips_the_work_that_its_handoff_names(connect, server):
    run = connect().run()
    assert run.once("export", script("job-7"), operation="export", **WRITE) == "job-7"
    with pytest.raises(Denied) as denial:
        run.poll("check", script(None, None, None), interval=0, operation="export")
    assert denial.value.reason == "poll_limit"
    run.finish("needs_help")
    assert [work["reference"] for work in run.handoff()["unfinished"]] == ["job-7"]
    server.approver.grant(run.id)
    run.wait_for_grant()
    assert run.once("export", script(), operation="export", **WRITE) == "job-7"
    with pytest.raises(AlreadyDone) as done:
        run.ask("export", operation="export", **WRITE)
    assert done.value.reference == "job-7"


def test_once_needs_an_operation(connect):
    with pytest.raises(TypeError, match="operation"):
        connect().run().once("export", script(), **WRITE)


def test_a_poll_goes_on_while_its_check_is_false(connect, recorded):
    run = connect().run()
    assert run.poll("check", script(False, False, True), interval=0) is True
    assert list(filter(None, recorded(run, "remote_state"))) == ["running", "running", "finished"]


def test_once_gives_the_same_text_the_first_time_and_later(connect):
    run = connect().run()
    assert [run.once("build", script(123), operation="build", **WRITE) for _ in range(2)] == ["123", "123"]
