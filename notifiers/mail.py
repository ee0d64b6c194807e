"""Email over SMTP, to the people who may decide."""

import asyncio
import ssl
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

import aiosmtplib

from approvals.errors import SetupError
from approvals.service.context import Db
from approvals.service.notifications.deciders import added_by_escalation, away_deciders, budget_deciders, deciders
from approvals.service.notifications.notices import NOTICE_EVENTS
from approvals.service.notifications.outbox import Undelivered
from approvals.service.queries.snapshot import Snapshot, current_snapshot
from approvals.service.service import Service
from approvals.service.views.cards import CardView
from approvals.service.views.wording import is_for_the_profile, short_accounts
from approvals.store.tables.deliveries import Delivery

from .emails import CARD_TITLES, EmailContent, as_email, card_email, grant_email, notice_email
from .notifier import TIMEOUT_SECONDS
from .settings import SmtpSettings

_FIRST_PERMANENT_CODE = 500


class MailNotifier:
    name = "email"
    events = frozenset({*CARD_TITLES, "run.needs_grant", *NOTICE_EVENTS})

    def __init__(self, service: Service, settings: SmtpSettings) -> None:
        self._service = service
        self._settings = settings
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca_file)
        except OSError:
            raise SetupError(f"{settings.prefix}CA_FILE must be a readable file of PEM certificates") from None

    def connected(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def send(self, delivery: Delivery) -> bool:
        if notice := delivery.payload:
            emails = await asyncio.to_thread(self._service.read, _told_of, notice)
            return await self._send_to(notice_email(notice), emails, delivery)
        snapshot = await current_snapshot(self._service, delivery.run_id, delivery.card_id)
        if snapshot is None or not (content := await asyncio.to_thread(_content, snapshot, delivery.event)):
            return False
        emails = await asyncio.to_thread(self._service.read, _recipients, snapshot, delivery.event)
        was_sent = await self._send_to(content, emails, delivery)
        if snapshot.card and delivery.event == "card.filed":
            await asyncio.to_thread(
                self._service.read, _fail_if_nobody_is_told, snapshot.card, snapshot.run.owner, emails
            )
        return was_sent

    async def _send_to(self, content: EmailContent, emails: list[str], delivery: Delivery) -> bool:
        if left := [email for email in emails if email not in delivery.reached]:
            await self._send_each(content, left, delivery.id)
        return bool(emails)

    async def _send_each(self, content: EmailContent, emails: list[str], message_id: str) -> None:
        """If one address is refused the others still get the email, and a retry goes only to those who lack it."""
        reached: list[str] = []
        refused: dict[str, aiosmtplib.SMTPException] = {}
        try:
            async with self._smtp() as smtp:
                for email in emails:
                    try:
                        message = as_email(content, self._settings.sender, email, message_id)
                        await smtp.send_message(message, recipients=[email])
                        reached.append(email)
                    except aiosmtplib.SMTPRecipientsRefused as error:
                        refused[email] = error.recipients[0]
                    except (aiosmtplib.SMTPDataError, aiosmtplib.SMTPNotSupported) as error:
                        refused[email] = error
        except (aiosmtplib.SMTPException, OSError) as error:
            raise Undelivered(f"Mail failed: {_words(error)}", retry=_is_temporary(error), reached=reached) from None
        if refused:
            listed = ", ".join(f"{email} ({_words(refusal)})" for email, refusal in refused.items())
            retry = any(map(_is_temporary, refused.values()))
            raise Undelivered(f"The mail server refused {listed}.", retry=retry, reached=reached)

    def _smtp(self) -> aiosmtplib.SMTP:
        settings = self._settings
        return aiosmtplib.SMTP(
            hostname=settings.host,
            port=settings.port,
            username=settings.username,
            password=settings.password.get_secret_value() if settings.password else None,
            use_tls=settings.security == "implicit",
            start_tls=settings.security == "starttls",
            tls_context=self._tls,
            timeout=TIMEOUT_SECONDS,
        )


def _content(snapshot: Snapshot, event: str) -> EmailContent | None:
    """None if there is no longer anything to decide."""
    if snapshot.card:
        return card_email(snapshot.card, event) if snapshot.card.status == "pending" else None
    return grant_email(snapshot, snapshot.handoff) if snapshot.handoff and snapshot.run.needs_grant else None


def _told_of(db: Db, notice: dict[str, Any]) -> list[str]:
    users = (
        deciders(db, notice["profile"], notice.get("owner"))
        if notice["profile"]
        else budget_deciders(db, notice["budget"])
    )
    return [user.email for user in users]


def _recipients(db: Db, snapshot: Snapshot, event: str) -> list[str]:
    profile, owner, card = snapshot.run.profile, snapshot.run.owner, snapshot.card
    if event == "card.escalated":
        users = added_by_escalation(db, profile, owner)
    else:
        # Those whom an escalation adds get its own email, and not the first one too.
        users = deciders(db, profile, owner, escalated=bool(card and card.escalated) and event != "card.filed")
        if card:
            of_budgets = [user for account in short_accounts(card) for user in budget_deciders(db, account.budget)]
            users = users + of_budgets if is_for_the_profile(card) else of_budgets
    return list(dict.fromkeys(user.email for user in users if not (card and user.email in card.approved_by)))


def _fail_if_nobody_is_told(db: Db, card: CardView, owner: str | None, told: list[str]) -> None:
    for account in short_accounts(card):
        if not budget_deciders(db, account.budget):
            message = f"Nobody who is here answers for the budget {account.budget}. An admin can add approvers."
            raise Undelivered(message, retry=False, reached=told)
    profile = card.profile
    if told or not is_for_the_profile(card):
        return
    if not away_deciders(db, profile, owner):
        raise Undelivered(f"Nobody may decide for {profile}. An admin can add approvers.", retry=False)
    if not deciders(db, profile, owner, escalated=True):
        raise Undelivered(f"Everyone who may decide for {profile} is away.", retry=False)


def _words(error: Exception) -> str:
    return f"{error.code} {error.message}" if isinstance(error, aiosmtplib.SMTPResponseException) else str(error)


def _is_temporary(error: Exception) -> bool:
    if isinstance(error, aiosmtplib.SMTPResponseException):
        return error.code < _FIRST_PERMANENT_CODE
    return not isinstance(error, aiosmtplib.SMTPNotSupported)
