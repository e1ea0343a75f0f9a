"""People as Moodle accounts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from operator import itemgetter

from campussync.flows.roster.adapters.moodle import rules
from campussync.flows.roster.adapters.moodle.api import Api, Fields, Refused
from campussync.flows.roster.adapters.moodle.settings import MoodleSettings
from campussync.flows.roster.targets import (
    BOTH_IDS,
    STRAY,
    Answer,
    Context,
    Found,
    Person,
    PersonChange,
    Refusal,
    Rejected,
)

_LOOK_UP = "core_user_get_users_by_field"
_USERS_A_LOOK_UP = 100  # Each costs Moodle six queries, so a reconcile's page is read in two halves at once.
_BUILT_IN_ACCOUNTS = (1, 2)  # The guest and the first administrator.
_USERNAME_TAKEN = "Another Moodle account, perhaps a suspended one, has this username. Rename one of them."
_EMAIL_SHARED = "Another Moodle account has this e-mail address, so this one got a stand-in."
_EMAIL_TAKEN = "A Moodle account without a SIS id has this e-mail address. Give it the id, or another address."

Rows = list[tuple[str, Fields]]
Failures = list[tuple[str, Rejected]]


class Users:
    def __init__(self, api: Api, settings: MoodleSettings, context: Context) -> None:
        self._api, self._settings, self._context = api, settings, context
        self._ids: dict[str, list[int]] = {}
        self._warnings: list[Refusal] = []

    def _by(self, field: str, values: Iterable[str]) -> dict[str, list[Fields]]:
        unique, size = list(dict.fromkeys(values)), min(_USERS_A_LOOK_UP, self._api.most_fields)
        chunks = [unique[at : at + size] for at in range(0, len(unique), size)]
        found = defaultdict(list)
        for users in self._api.each(lambda chunk: self._api.read(_LOOK_UP, field=field, values=chunk), chunks):
            for user in users:
                found[str(user[field])].append(user)
        return dict(found)

    def _by_id(self, keys: Iterable[str]) -> dict[str, list[Fields]]:
        """The accounts that have each idnumber, which Moodle does not keep unique."""
        found = self._by("idnumber", keys)
        self._ids |= {key: [user["id"] for user in users] for key, users in found.items()}
        return found

    def ids(self, members: Iterable[str]) -> dict[str, list[int]]:
        wanted = set(members)
        strays = {key for key in wanted if key.startswith(STRAY) and key.removeprefix(STRAY).isdecimal()}
        self._by_id(wanted - self._ids.keys() - strays)
        found = {key: self._ids.get(key, []) for key in wanted}
        # One that has been given its SIS id back is a stray no longer.
        accounts = self._by("id", (key.removeprefix(STRAY) for key in strays)).values()
        return found | {f"{STRAY}{user['id']}": [user["id"]] for [user] in accounts if not user.get("idnumber")}

    @cached_property
    def _allows_any_character(self) -> bool:
        try:
            self._api.call(_LOOK_UP, {"field": "username", "values": ["o'+"]})
        except Refused:
            return False
        return True

    def _username(self, key: str, person: Person) -> str:
        extended, plain = rules.usernames(key, person)
        return extended if extended != plain and self._allows_any_character else plain

    def read(self, expected: Mapping[str, Person]) -> dict[str, Found[Person]]:
        users = {key: accounts[0] for key, accounts in self._by_id(expected).items() if key in expected}
        found = {key: _as_person(key, user, expected[key]) for key, user in users.items()}
        # A stand-in is right only while another account has the address.
        wanted = {key: expected[key].email for key in users if rules.is_stand_in(users[key].get("email", ""))}
        wanted = {key: address for key, address in wanted.items() if rules.is_email(address)}
        taken = {each.lower() for each in self._by("email", [*wanted.values(), *map(str.lower, wanted.values())])}
        for key in (key for key in wanted if wanted[key].lower() not in taken):
            found[key] = found[key]._replace(record=found[key].record._replace(email=users[key]["email"]))
        return found

    def find_unlinked(self, expected: Mapping[str, Person]) -> dict[str, Found[Person]]:
        names = {key: self._username(key, person) for key, person in expected.items()}
        users, claims = self._by("username", filter(None, names.values())), Counter(names.values())
        return {
            key: _as_person(key, user, expected[key])
            for key, name in names.items()
            for user in users.get(name, ())
            if claims[name] == len(users[name]) == 1 and not user.get("idnumber")
            if user["id"] not in (*_BUILT_IN_ACCOUNTS, self._api.site.get("userid"))
        }

    def write(self, changes: Sequence[PersonChange]) -> Answer:
        keys = [key for change in changes for key in (change.id, change.old_id) if key]
        users = self._by_id(keys)
        linked = self._by("id", [change.link_to for change in changes if change.link_to])
        ids: dict[str, int] = {}
        new, updates, failed = [], Rows(), Failures()
        for change in changes:
            try:
                if user := _account(change, users, linked):
                    ids[change.id] = user["id"]
                    updates += [(change.id, {"id": user["id"], **row}) for row in [self._update(change, user)] if row]
                elif change.after:
                    new.append(change)
            except Rejected as error:
                failed.append((change.id, error))
        for key in keys:
            self._ids.pop(key, None)
        if not changes[0].after and self._context.deletes_people:
            return _answer(failed + self._api.write("core_user_delete_users", "userids", list(ids.items())), {})
        failed += self._send_updates(updates)
        if new:
            self._context.remember(new=sorted({*self._context.notes.get("new", ()), *(change.id for change in new)}))
            failed += self._create(new, ids)
        failed += self._finish(changes, ids)
        refused = dict(failed)
        accepted = {key: number for key, number in ids.items() if key not in refused}
        self._ids |= {key: [number] for key, number in accepted.items()}
        answer = _answer(failed, accepted)
        answer.warnings, self._warnings = [each for each in self._warnings if each.id in accepted], []
        return answer

    def _finish(self, changes: Sequence[PersonChange], ids: dict[str, int]) -> Failures:
        """Set what a new account could not be made with, also if an earlier attempt at this batch made it."""
        new, rows = set(self._context.notes.get("new", ())) & ids.keys(), Rows()
        for change in changes:
            row: Fields = {"auth": "manual"} if self._settings.auth == "manual" else {}
            row |= {} if change.record.active else {"suspended": 1}
            if row and change.id in new:
                rows.append((change.id, {"id": ids[change.id], **row}))
        return self._send_updates(rows)

    def _update(self, change: PersonChange, user: Fields) -> Fields:
        if not (person := change.after):
            return {"suspended": 1}
        row: Fields = {"idnumber": change.id}
        if "username" in change.fields and person.username and user["username"] not in rules.usernames("", person):
            row["username"] = self._username(change.id, person)
        if "given" in change.fields:
            row["firstname"] = rules.name(person.given)
        if "family" in change.fields:
            row["lastname"] = rules.name(person.family)
        if "email" in change.fields and rules.is_email(person.email):
            row["email"] = person.email
        if "active" in change.fields:
            row["suspended"] = int(not person.active)
        return {name: value for name, value in row.items() if user.get(name) != value}

    def _send_updates(self, rows: Rows) -> Failures:
        # Two calls at once could both find an address free.
        is_contested = any("email" in row or "username" in row for _, row in rows)
        failed = self._api.write("core_user_update_users", "users", rows, apart_by=None if is_contested else _own_id)
        renamed = {key for key, row in rows if "username" in row}
        return [
            (key, Rejected(_USERNAME_TAKEN) if key in renamed and _code(error) == "dmlwriteexception" else error)
            for key, error in failed
        ]

    def _create(self, changes: list[PersonChange], ids: dict[str, int]) -> Failures:
        """Moodle gives one message for whatever is wrong with a new account, so the usual causes are looked for."""
        rows = [(change.id, self._new_account(change.id, change.record)) for change in changes]
        taken = set(self._by("username", (row["username"] for _, row in rows)))
        holders = self._by("email", (each for _, row in rows for each in (row["email"], row["email"].lower())))
        addresses = {address.lower(): all(u.get("idnumber") for u in users) for address, users in holders.items()}
        first, sharing, failed = Rows(), Rows(), Failures()
        for key, row in rows:
            if row["username"] in taken:
                failed.append((key, Rejected(_USERNAME_TAKEN)))
            elif addresses.get(address := row["email"].lower()) is False:
                failed.append((key, Rejected(_EMAIL_TAKEN)))
            else:
                (sharing if address in addresses else first).append((key, row))
                addresses[address] = True
                taken.add(row["username"])
        keys = {row["username"]: key for key, row in first + sharing}

        def create(some: Rows) -> Failures:
            def note(made: list[Fields]) -> None:
                ids.update({keys[user["username"]]: user["id"] for user in made})

            return self._api.write("core_user_create_users", "users", some, note, lambda row: hash(row["username"]))

        failed += create(first)
        # Members of a family share an address, which only some sites allow. One of them finds out.
        if create(sharing[:1]):
            self._warnings += [Refusal(key, _EMAIL_SHARED) for key, _ in sharing]
            failed += create([(key, row | {"email": rules.stand_in_email(key)}) for key, row in sharing])
        else:
            failed += create(sharing[1:])
        cause = "Moodle refused the account. Its e-mail address may be in use in another letter case, or auth be wrong."
        return [(key, Rejected(cause, e.detail) if _code(e) == "invalidparameter" else e) for key, e in failed]

    def _new_account(self, key: str, person: Person) -> Fields:
        return {
            "idnumber": key,
            "username": self._username(key, person),
            "firstname": rules.name(person.given),
            "lastname": rules.name(person.family),
            "email": person.email if rules.is_email(person.email) else rules.stand_in_email(key),
            # Hashing a password is four fifths of the cost of a manual account, and nologin stores none.
            "auth": "nologin" if self._settings.auth == "manual" else self._settings.auth,
            "password": rules.password(),
        }


_own_id = itemgetter("id")


def _code(error: Rejected) -> str:
    return error.code if isinstance(error, Refused) else ""


def _answer(failed: Failures, ids: dict[str, int]) -> Answer:
    refusals = [Refusal(key, error.cause, error.detail) for key, error in dict(failed).items()]
    return Answer(refusals, {key: str(number) for key, number in ids.items()})


def _account(change: PersonChange, users: dict[str, list[Fields]], linked: dict[str, list[Fields]]) -> Fields | None:
    """The one under the new id, or else under the old, or else the one that the plan links."""
    new, old = users.get(change.id, []), users.get(change.old_id or "", [])
    if new and old and change.before:
        raise Rejected(BOTH_IDS)
    if len(new or old) > 1:
        raise Rejected("Several Moodle users have this id.")
    unlinked = [user for user in linked.get(change.link_to or "", ()) if not user.get("idnumber")]
    return next(iter(new or old or unlinked), None)


def _as_person(key: str, user: Fields, wanted: Person) -> Found[Person]:
    """With the wanted value wherever Moodle hides a field, or has what writing that value gives."""
    username, email = user.get("username", ""), user.get("email", wanted.email)
    given, family = (
        value if user.get(field, value) in (value, rules.name(value)) else user[field]
        for field, value in (("firstname", wanted.given), ("lastname", wanted.family))
    )
    is_any_address = wanted.email != "?" and not rules.is_email(wanted.email)
    person = wanted._replace(
        username=wanted.username if not wanted.username or username in rules.usernames(key, wanted) else username,
        given=given,
        family=family,
        email=wanted.email if is_any_address or (rules.is_stand_in(email) and wanted.email != "?") else email,
        active=not user.get("suspended"),
    )
    return Found(person, str(user["id"]))
