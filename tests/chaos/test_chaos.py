"""The short form of `make chaos`, and proof that each of its checks can fail."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
from msgspec.structs import astuple
from msgspec.structs import replace as changed

from tests.chaos.checker import findings, verify_audit
from tests.chaos.cluster import connect
from tests.chaos.journal import Journal, Problem
from tests.chaos.stored import OpenCard, grouped, read_store
from tests.chaos.trial import trial
from tests.postgres import Postgres

pytestmark = pytest.mark.timeout(300)


def assert_promises_kept(done):
    """Times mean nothing beside other tests, so only `make chaos` is held to them."""
    timed = ("slow_answers", "slow_recoveries")
    assert {check: lines[:3] for check, lines in findings(done).items() if check not in timed} == {}
    audit = verify_audit(done.environ)
    assert audit.returncode == 0, audit.stdout + audit.stderr


def test_two_servers_on_postgresql_keep_their_promises_through_every_kind_of_fault(tmp_path):
    if not Postgres.available():
        pytest.skip("PostgreSQL is not installed")
    with trial("postgresql", tmp_path, seed=1, actions=1000, faults=1, longest_fault_s=0.5) as done:
        assert len({fault.name for fault in done.journal.faults}) >= 12
        assert_promises_kept(done)


# One test, so that parallel workers do not each run a trial of their own.
def test_a_server_on_sqlite_keeps_its_promises_and_the_checker_finds_each_planted_fault(tmp_path, subtests):
    with trial("sqlite", tmp_path, seed=1, actions=1000, faults=1, longest_fault_s=0) as done:
        assert len({fault.name for fault in done.journal.faults}) >= 6
        assert_promises_kept(done)
    store = read_store(done.environ)

    def copy(name):
        folder = shutil.copytree(done.environ["APPROVALS_DATA_DIR"], tmp_path / name)
        environ = done.environ | {"APPROVALS_DATA_DIR": str(folder)}
        return replace(done, environ=environ, journal=Journal(*map(list, astuple(done.journal))))

    for plant, check, words in PLANTED:
        with subtests.test(plant.__name__):
            spoiled = copy(plant.__name__)
            with connect(spoiled.environ) as connection:
                plant(SimpleNamespace(sql=connection.execute, journal=spoiled.journal, store=store, trial=spoiled))
            assert any(words in line for line in findings(spoiled, only=check).get(check, []))

    spoiled = copy("audit")
    with connect(spoiled.environ) as connection:
        connection.execute("DELETE FROM events WHERE chain = ? AND number = 2", [store.allowed[0].run.id])
    assert "FAILED" in verify_audit(spoiled.environ).stdout


PLANTED = []


def found_by(check, words):
    return lambda plant: PLANTED.append((plant, check, words))


def claimed(sample):
    """An approved action whose agent heard `allow`. Some never do: the reply is lost, and then the run stops."""
    heard = {told.reply.action_id for told in sample.journal.allows()}
    carded = (action for action in sample.store.allowed if action.card_id and action.name in ("refund", "deploy"))
    return next(action for action in carded if action.id in heard)


def payments(sample):
    """Those that have paid, by everyone's word."""
    settlements = sample.journal.settlements()
    for action in sample.store.allowed:
        if action.name == "pay" and all(
            told.request.body["outcome"] == "succeeded" for told in settlements.get(action.id, [])
        ):
            yield action


def allow_of(sample, action):
    return next(told for told in sample.journal.allows() if told.reply.action_id == action.id)


def tell(sample, told, **changes):
    sample.journal.exchanges.append(changed(told, **changes))


def lower_limit(sample, run, **limits):
    sample.sql("UPDATE runs SET limits = ? WHERE id = ?", [json.dumps(run.limits | limits), run.id])


@found_by("lost_writes", "does not bear out")
def an_allowed_action_is_lost(sample):
    sample.sql("DELETE FROM actions WHERE id = ?", [sample.store.allowed[0].id])


@found_by("lost_writes", "is charged")
def a_settlement_is_lost(sample):
    sample.sql("UPDATE actions SET charge = NULL WHERE id = ?", [sample.journal.answered("settle")[0].request.target])


@found_by("lost_writes", "has the ledger")
def a_total_is_one_billionth_out(sample):
    sample.sql(
        "UPDATE runs SET ledger = json_set(ledger, '$.cost.settled', json_extract(ledger, '$.cost.settled') + 1)"
    )


@found_by("lost_writes", "verb='approve'")
def an_approval_is_lost(sample):
    sample.sql("UPDATE cards SET votes = '[]' WHERE id = ?", [claimed(sample).card_id])


@found_by("lost_writes", "verb='deny'")
def a_denial_is_lost(sample):
    sample.sql("UPDATE cards SET status = 'expired' WHERE status = 'denied'")


@found_by("lost_writes", "verb='grant'")
def a_grant_is_lost(sample):
    sample.sql("UPDATE runs SET successor_id = NULL")


@found_by("lost_writes", "verb='open'")
def a_deadline_moves(sample):
    sample.sql("UPDATE runs SET deadline_ms = deadline_ms + 1")


@found_by("doubled_writes", "allowed as each of")
def a_repeated_request_counts_twice(sample):
    first, second, *_ = {told.reply.action_id: told for told in sample.journal.allows()}.values()
    tell(sample, second, request=first.request)


@found_by("repeated_writes", "allowed again")
def a_finished_write_is_allowed_again(sample):
    done = [action for action in sample.store.allowed if (action.charge or {}).get("outcome") == "succeeded"]
    writes = grouped((action for action in done if action.operation and not action.card_id), lambda each: each.run.id)
    first, second, *_ = max(writes.values(), key=len)
    sample.sql("UPDATE actions SET operation = ? WHERE id = ?", [first.operation, second.id])


@found_by("passed_limits", "max_actions")
def one_action_too_many_is_allowed(sample):
    run = sample.store.allowed[0].run
    lower_limit(sample, run, max_actions=len(sample.store.within[run.id]) - 1)


@found_by("passed_limits", "max_cost_usd")
def a_reservation_passes_the_budget(sample):
    carded = {card.run_id for card in sample.store.cards.values() if card.status == "approved"}
    first = next(action for action in sample.store.allowed if action.charge is None and action.run.id not in carded)
    lower_limit(sample, first.run, max_cost_usd=first.need["cost"]["amount"] - 1)


@found_by("wrong_accounts", "of cost, against")
def the_daily_limit_is_passed(sample):
    sample.sql("UPDATE runs SET profile = 'capped'")


@found_by("wrong_accounts", "of actions, against")
def a_shared_budget_is_passed(sample):
    sample.journal.exchanges[:] = [told for told in sample.journal.exchanges if told.request.verb != "top_up"]
    sample.sql("UPDATE runs SET profile = 'team'")


@found_by("wrong_accounts", "says that its added_")
def a_top_up_counts_twice(sample):
    sample.sql("UPDATE accounts SET added_cost = 2 * added_cost, added_actions = 2 * added_actions")


@found_by("wrong_holds", "cards open at once")
def an_account_has_two_cards(sample):
    card = next(card for card in sample.store.cards.values() if card.concerns["accounts"])
    sample.journal.holds.append(
        ({}, [OpenCard(card.run_id, card.created_ms, "pending", card.concerns["accounts"], 0)] * 2)
    )


@found_by("lost_writes", "but was allowed")
def a_childs_actions_do_not_count_above_it(sample):
    child = next(action.run for action in sample.store.allowed if action.run.above)
    sample.sql("UPDATE runs SET above = NULL WHERE id = ?", [child.id])


@found_by("passed_deadlines", "later deadline")
def a_child_outlives_its_parent(sample):
    sample.sql("UPDATE runs SET deadline_ms = deadline_ms + 1000000 WHERE above IS NOT NULL")


@found_by("passed_limits", "max_payout_usd")
def a_payout_passes_its_meter(sample):
    action = next(action for action in payments(sample) if not action.card_id)
    lower_limit(sample, action.run, max_payout_usd=action.need["payout"]["amount"] - 1)


@found_by("wrong_accounts", "of unasked_payout, against")
def the_days_unasked_payouts_pass_their_limit(sample):
    sample.sql(
        "UPDATE actions SET card_id = NULL, reserved_ms = ? WHERE name = 'pay'", [sample.store.allowed[0].reserved_ms]
    )
    sample.sql("UPDATE runs SET profile = ?, key_id = ?", [(run := sample.store.allowed[0].run).profile, run.key_id])


@found_by("wrong_accounts", "says that its payout")
def a_day_forgets_its_payouts(sample):
    sample.sql("UPDATE accounts SET payout = 0")


@found_by("wrong_holds", "its open cards cost")
def an_open_card_holds_nothing_of_its_day(sample):
    _, cards = next(reading for reading in sample.journal.holds if reading[1])
    sample.journal.holds.append(({}, cards))


@found_by("wrong_holds", "its open cards cost")
def a_day_still_holds_when_no_card_is_open(sample):
    sample.sql("UPDATE accounts SET held_cost = 1")


@found_by("untrue_cards", "takes from the run")
def an_approval_pays_only_the_shortfall(sample):
    sample.sql("UPDATE actions SET need = json_set(need, '$.cost.on_top', json_extract(need, '$.cost.on_top') / 2)")


@found_by("untrue_cards", "has been added")
def what_was_paid_on_top_comes_out_of_the_run(sample):
    extra = "json_extract(ledger, '$.cost.extra') - json_extract(ledger, '$.cost.settled_on_top')"
    sample.sql(f"UPDATE runs SET ledger = json_set(ledger, '$.cost.extra', {extra})")


@found_by("untrue_cards", "most_after_usd")
def a_run_passes_what_its_card_said(sample):
    for told in sample.journal.answered("approve"):
        impact = changed(told.reply.cost_impact, most_after_usd=told.reply.cost_impact.needs_usd)
        tell(sample, told, reply=changed(told.reply, cost_impact=impact))


@found_by("miscounted_writes", "was let through")
def a_restarted_job_writes_its_note_again(sample):
    allowed = "denial = NULL, allowed_ms = created_ms, reserved_ms = created_ms"
    sample.sql(f"UPDATE actions SET {allowed} WHERE name = 'note' AND denial LIKE '%already_done%'")


@found_by("miscounted_writes", "was skipped")
def a_new_note_is_taken_for_done(sample):
    sample.sql("""UPDATE actions SET denial = '{"code": "already_done"}' WHERE name = 'note'""")


@found_by("miscounted_writes", "has the reference")
def a_note_gets_another_ones_reference(sample):
    sample.sql("UPDATE actions SET denial = json_set(denial, '$.reference', 'k0') WHERE denial IS NOT NULL")


@found_by("unasked_repeats", "with no card for a repeat")
def a_payment_is_repeated_unasked(sample):
    asks = sample.journal.asks()
    for action in payments(sample):
        told = asks[action.id]
        request = changed(told.request, body=told.request.body | {"arguments": {"item": "the same"}})
        sample.journal.exchanges.insert(0, changed(told, request=request))


@found_by("misused_tokens", "was served")
def a_rotated_token_goes_on_working(sample):
    rotation = sample.journal.rotations[0]
    tell(sample, sample.journal.allows()[0], token=rotation.old_token, sent=rotation.ended + 1)


@found_by("misused_tokens", "was refused")
def a_rotation_ends_a_runs_token(sample):
    tell(sample, sample.journal.answered("settle")[0], status=401, reply=Problem("invalid_token"))


@found_by("lost_writes", "is charged")
def a_resolution_loses_its_author(sample):
    sample.sql("UPDATE actions SET resolved_by = NULL")


@found_by("misused_approvals", "void as daily_limit")
def an_approval_is_void_for_lack_of_room(sample):
    action = claimed(sample)
    sample.sql("UPDATE cards SET approval = 'void' WHERE id = ?", [action.card_id])
    sample.sql("""UPDATE actions SET denial = '{"code": "daily_limit"}' WHERE id = ?""", [action.id])


@found_by("misused_approvals", "each of the requests")
def an_approval_is_used_twice(sample):
    told = allow_of(sample, claimed(sample))
    tell(sample, told, request=changed(told.request, key="a rival"))


@found_by("misused_approvals", "without the approval")
def an_action_runs_on_a_denied_card(sample):
    sample.sql("UPDATE cards SET status = 'denied' WHERE id = ?", [claimed(sample).card_id])


@found_by("passed_deadlines", "stored as allowed")
def an_approval_is_claimed_at_the_deadline(sample):
    action = claimed(sample)
    sample.sql("UPDATE actions SET allowed_ms = ? WHERE id = ?", [action.run.deadline_ms, action.id])


@found_by("passed_deadlines", "wall clock had passed")
def a_server_misses_a_step_forwards(sample):
    tell(sample, allow_of(sample, claimed(sample)), wall_ms=claimed(sample).run.deadline_ms + 1)


@found_by("passed_deadlines", "had said was left")
def a_step_back_buys_time(sample):
    told = allow_of(sample, claimed(sample))
    earlier = changed(told.reply, run=changed(told.run, remaining_ms=1000))
    tell(sample, told, reply=earlier, sent=told.sent - 2, received=told.sent - 1.5)


@found_by("passed_deadlines", "had stopped")
def a_stopped_run_is_allowed_an_action(sample):
    told = sample.journal.answered("cancel")[0]
    allow = sample.journal.allows()[0]
    tell(sample, allow, reply=changed(allow.reply, run=told.run), sent=told.received + 1)


@found_by("open_cards", "still pending")
def a_card_is_left_open(sample):
    sample.sql("UPDATE cards SET status = 'pending' WHERE id = ?", [claimed(sample).card_id])


@found_by("doubled_writes", "no request was answered")
def a_request_that_was_told_held_is_allowed_after_all(sample):
    lost = sample.store.allowed[0].id
    exchanges = sample.journal.exchanges
    exchanges[:] = [told for told in exchanges if getattr(told.reply, "action_id", None) != lost]


@found_by("slow_answers", "11.0 s passed")
def a_page_hangs(sample):
    visit = sample.journal.visits[0]
    sample.journal.visits.append(changed(visit, received=visit.sent + 11))


@found_by("slow_recoveries", "to come back")
def service_is_slow_to_return(sample):
    fault = sample.journal.faults[-1]
    sample.journal.faults[-1] = changed(fault, served=fault.mended + 11)


@found_by("slow_recoveries", "no fault explains")
def a_server_still_answers_503_long_after(sample):
    late = sample.journal.faults[-1].mended + 11
    tell(
        sample, sample.journal.exchanges[0], status=503, reply=Problem("database_unavailable"), sent=late, received=late
    )


@found_by("untrue_pages", "does not bear out")
def a_denial_on_a_page_is_lost(sample):
    sample.sql("UPDATE cards SET status = 'expired' WHERE status = 'denied'")


@found_by("wrong_notifications", "never delivered")
def a_card_is_not_announced(sample):
    sample.journal.notified[:] = [each for each in sample.journal.notified if each != sample.journal.notified[0]]


@found_by("wrong_notifications", "never happened")
def an_approval_is_announced_and_lost(sample):
    sample.sql("UPDATE cards SET status = 'expired' WHERE id = ?", [claimed(sample).card_id])


@found_by("server_faults", "internal_error")
def a_server_answers_500(sample):
    tell(sample, sample.journal.exchanges[0], status=500, reply=Problem("internal_error"))


@found_by("server_faults", "deadlock")
def the_servers_deadlock(sample):
    sample.trial.log += "ERROR:  deadlock detected\n"


@found_by("server_faults", "locked")
def the_server_locks_itself_out(sample):
    sample.trial.log += "The database is unavailable: database is locked\n"


def change_terms(sample, **terms):
    """As if each standing approval had been given on these."""
    for index, told in enumerate(sample.journal.exchanges):
        if "standing" in told.request.body:
            request = changed(told.request, body={"standing": told.request.body["standing"] | terms})
            sample.journal.exchanges[index] = changed(told, request=request)


@found_by("unapproved_edits", "something else ran")
def an_edited_original_runs(sample):
    denied = next(told for told in sample.journal.answered("ask") if told.outcome == "edited")
    tell(sample, denied, reply=changed(denied.reply, decision="allow"))


@found_by("passed_standing_terms", "times against")
def a_standing_approval_is_used_too_often(sample):
    change_terms(sample, max_uses=0)


@found_by("passed_standing_terms", "more dollars")
def a_standing_approval_passes_its_amount(sample):
    change_terms(sample, max_usd="0")


@found_by("passed_standing_terms", "after the time")
def a_standing_approval_outlasts_its_time(sample):
    change_terms(sample, **{"for": 0})


@found_by("passed_standing_terms", "outside the scope")
def a_standing_approval_covers_another_tool(sample):
    used = next(action for action in sample.store.allowed if action.standing_id)
    sample.sql("UPDATE actions SET standing_id = ? WHERE name = 'put'", [used.standing_id])


@found_by("passed_standing_terms", "was revoked")
def a_revoked_standing_approval_is_used(sample):
    used, revoked = (
        next(action for action in sample.store.allowed if action.standing_id),
        sample.journal.answered("revoke")[0],
    )
    sample.journal.exchanges.insert(
        0, changed(revoked, request=changed(revoked.request, target=used.standing_id), received=0)
    )


@found_by("late_declines", "after it had been granted")
def a_granted_run_is_declined(sample):
    granted, declined = sample.journal.answered("grant")[0], sample.journal.answered("decline")[0]
    tell(
        sample,
        declined,
        request=changed(declined.request, target=granted.request.target, first_sent=granted.received + 1),
    )


@found_by("wrong_totals", "the totals of purged runs")
def a_purged_run_is_counted_twice(sample):
    sample.sql("UPDATE purged_totals SET runs = 2 WHERE id = (SELECT min(id) FROM purged_totals)")
