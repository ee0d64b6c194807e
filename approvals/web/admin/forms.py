"""What the admin pages' forms share."""

from flask import request

from approvals.errors import Refusal


def faults(refusal: Refusal | None) -> dict[str, object]:
    """For a form's template: each fault beside its field, or else above the form. A form posts to its own address."""
    errors = {name.partition("[")[0]: fault for name, fault in (refusal.fields if refusal else {}).items()}
    problem = refusal.message if refusal and not errors else None
    return {"errors": errors, "problem": problem, "source": request.script_root + request.path}
