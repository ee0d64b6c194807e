"""What a provider's claims say about a person."""

from collections.abc import Mapping

from approvals.errors import Forbidden
from approvals.service.people_and_keys.identities import SsoAccount
from approvals.service.people_and_keys.people import stored_email
from approvals.web.sso.settings import SsoSettings

Claims = Mapping[str, object]

_SLACK_TEAM = "https://slack.com/team_id"
_LONGEST_SUBJECT = 255
# The second is Microsoft Entra's: whether the owner of the email's domain has been verified.
_EMAIL_FLAGS = ("email_verified", "xms_edov")


def lacks_something(settings: SsoSettings, id_token: Claims) -> bool:
    """Some providers leave claims out of the ID token, and give them only at the userinfo endpoint."""
    return _verified_email(settings, id_token) is None or (settings.maps_claims and settings.claim not in id_token)


def vouched_by(settings: SsoSettings, id_token: Claims, user_info: Claims) -> SsoAccount:
    if settings.slack_team and id_token.get(_SLACK_TEAM) != settings.slack_team:
        raise Forbidden("other_workspace", "That account is in another Slack workspace. Choose ours in Slack.")
    subject = str(id_token["sub"])
    if not (subject.isprintable() and 0 < len(subject) <= _LONGEST_SUBJECT):
        raise Forbidden("bad_subject", "The provider sent an id for you that OpenID Connect does not allow.")
    claimed = id_token.get(settings.claim, user_info.get(settings.claim))
    values = {each.lower() for each in (claimed if isinstance(claimed, list) else [claimed]) if isinstance(each, str)}
    email = _verified_email(settings, id_token, user_info)
    is_withheld = settings.maps_claims and claimed is None and _says_it_withheld(settings.claim, id_token)
    role, groups = settings.role_for(values), settings.groups_for(values)
    return SsoAccount(settings.issuer, subject, email, role, groups, is_withheld)


def _says_it_withheld(claim: str, id_token: Claims) -> bool:
    """In place of too many groups, Microsoft Entra names where to fetch them, or says only that there are some."""
    elsewhere = id_token.get("_claim_names")
    return (isinstance(elsewhere, Mapping) and claim in elsewhere) or (claim == "groups" and "hasgroups" in id_token)


def _verified_email(settings: SsoSettings, *sources: Claims) -> str | None:
    """`trust_email` never overrides a false flag: Entra's userinfo repeats, unflagged, an email that is unverified."""
    is_trusted = settings.trust_email and all(False not in _verdicts(claims) for claims in sources)
    for claims in sources:
        email, verdicts = claims.get("email"), _verdicts(claims)
        if (is_trusted or verdicts == {True}) and isinstance(email, str) and email.isprintable():
            return stored_email(email) or None
    return None


def _verdicts(claims: Claims) -> set[bool]:
    # Some providers send a flag as text.
    return {str(claims[flag]).lower() in ("true", "1") for flag in _EMAIL_FLAGS if flag in claims}
