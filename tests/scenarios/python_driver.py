"""The Python clients behind `call(verb, on, name, given)`, as clients/typescript/test/driver.ts has the other."""


class WorkFailed(Exception):
    def __init__(self):
        super().__init__("sk-secret")


class PythonDriver:
    """`connect` makes a `Client`, or an `AsyncClient` that looks like one."""

    def __init__(self, connect, threads):
        self._connect, self._threads = connect, threads
        self._held = {}

    def call(self, verb, on, name, given):
        return self._threads.submit(self._outcome, verb, self._held.get(on), name, given)

    def _outcome(self, verb, target, name, given):
        try:
            result = self._held[name] = self._act(verb, target, **given)
        except Exception as error:
            message = " ".join([str(error), *getattr(error, "__notes__", ())])
            return vars(error) | {"error": type(error).__name__, "message": message}
        if hasattr(result, "data"):
            return result.data | {"token": result.token}
        if hasattr(result, "timeout"):
            return {"id": result.id, "timeout": result.timeout, "comment": result.comment}
        return result if isinstance(result, dict) else {}

    def _act(self, verb, target, /, **given):
        match verb:
            case "connect":
                return self._new_client(**given)
            case "announced":
                return {"cards": list(self._announced)}
            case "open":
                return target.run(**given)
            case "deliver":
                return target.settle(given["action_id"], **given["settlement"])
            case "action":
                return _do(target, **given)
            case "leave":
                error = WorkFailed() if given.get("fail") else None
                target.__exit__(error and WorkFailed, error, None)
                return target
            case "finish":
                target.finish(**given)
                return target
            case "wait_for_grant":
                return target.wait_for_grant(given.get("wait"))
        return getattr(target, verb)(**given)

    def _new_client(self, callback_fails=False, **options):
        announced = self._announced = []

        def on_pending(card):
            announced.append(card["id"])
            if callback_fails:
                raise WorkFailed

        return self._connect(on_pending=on_pending, **options)


def _do(run, work=(), **fields):
    with run.action(**fields) as action:
        if "settle" in work:
            action.settle(**work["settle"])
        if "fail" in work:
            raise WorkFailed
    return action
