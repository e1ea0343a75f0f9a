"""Tangled histories of subject edits, and what they come to when applied one at a time."""

from tests.support.cis import subject


def random_history(rng, length):
    """Mostly plausible edits over a few departments, with one-way links, reused numbers and some nonsense."""
    numbers = [f"{department}.{n}" for department in range(1, 7) for n in range(1, 6)]
    known, history = {}, []
    for step in range(length):
        key = rng.choice(numbers)
        near = [each for each in numbers if each != key and (each[0] == key[0] or rng.random() < 0.01)]
        old = known.pop(key, None)
        new = (old or subject(key)) | {"title": f"Title {step}", "state": rng.choice(["proposed", "approved"])}
        roll = rng.random()
        if roll < 0.45:
            new[rng.choice(["crossLists", "equivalents", "meetsWith"])] = rng.sample(near, rng.randrange(3))
        elif roll < 0.65 and old and (free := [each for each in near if each not in known]):
            new["subjectKey"] = rng.choice(free)
            children = set(old.get("crossLists", [])) - {new["subjectKey"]}
            new["crossLists"] = sorted(children | ({key} if rng.random() < 0.5 else set()))
        elif roll < 0.75 and old and old["state"] == "proposed":
            history.append({"processType": "DE", "previous": old})
            continue
        known[new["subjectKey"]] = new
        history.append({"previous": old, "new": new | ({"gradeType": "X"} if rng.random() < 0.08 else {})})
    return history


def release(cis):
    """What an operator does: mend and retry what can be mended, and skip the rest."""
    for trouble in cis.target.troubles():
        assert trouble.state == "failed"
        assert "could not store" not in trouble.message
        with cis.connection.transaction():
            cis.mend(trouble.id)
            cis.update(trouble.id, f"cis_backfill_status = {2 if 'grade type' in trouble.message else 3}")
            cis.target.clear_error_keys(trouble.id)


def apply_one_at_a_time(cis, history):
    """What any other way of applying it must equal."""
    processor = cis.processor()
    for record_id in cis.enqueue(*history):
        while processor.process(record_id) == "failed":
            release(cis)
    return cis.contents(), cis.statuses()
