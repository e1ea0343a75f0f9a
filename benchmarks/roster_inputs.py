"""Roster files of other shapes than the sample college's."""

import zipfile
from itertools import chain

from tests.roster.files import group, member, members, person, sourcedid


def ims(path, *records):
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in chain(["<enterprise>"], *records, ["</enterprise>"]))
    return path


def huge_group(path, size, night=0):
    """Everyone is in one group. Each night, one more of them is a teacher."""
    listed = (member(f"P{n}", "02" if n < night else "01") for n in range(size))
    people = (person(f"P{n}") for n in range(size))
    return ims(path, people, [group("ALL"), f"<membership>{sourcedid('ALL')}"], listed, ["</membership>"])


def deep_tree(path, size):
    """Chains of 100 groups, children first."""
    return ims(path, (group(f"G{n}", parent=f"G{n - 1}" if n % 100 else None) for n in reversed(range(size))))


def wide_tree(path, size):
    return ims(path, [group("TOP", type="School")], (group(f"G{n}", parent="TOP") for n in range(size)))


def wide_people(path, size):
    """Long names, and 40 elements that are not imported. Six come and go, which makes 64 arrangements."""

    def one(n):
        extras = "".join(f'<f{i} type="x">{n} {"y" * 40}</f{i}>' for i in range(40) if i >= 6 or n * 37 >> i & 1)
        return person(f"P{n}", "Ørn &amp; " * 100, more=f"<extension>{extras}</extension>")

    return ims(path, map(one, range(size)))


def classes(path, people, prefix="P", old=None, singly=False):
    """Classes of 25, with five for each person. With `old`, everyone's id has changed from that prefix."""
    persons = (person(f"{prefix}{n}", username=f"u{n}", old=old and f"{old}{n}") for n in range(people))
    seats = ((f"G{g}", [f"{prefix}{(g * 5 + n) % people}" for n in range(25)]) for g in range(people // 5))
    lists = ("".join(members(key, one) for one in each) if singly else members(key, *each) for key, each in seats)
    return ims(path, persons, (group(f"G{g}") for g in range(people // 5)), lists)


def oneroster(path, people, night=0):
    """Ten enrolments each, listed by person. On night 1, one in 200 of them has moved to another class."""
    count = people // 5
    tables = {
        "orgs": ["sourcedId,name,type", "S,School,school"],
        "academicSessions": ["sourcedId,startDate,endDate", "T,2026-08-27,2026-12-03"],
        "users": chain(
            ["sourcedId,status,enabledUser,role,username,givenName,familyName,email"],
            (f'U{n},,true,student,u{n},Zoë,"Müller, {n}",u{n}@example.edu' for n in range(people)),
        ),
        "classes": chain(
            ["sourcedId,title,classCode,schoolSourcedId,termSourcedIds"],
            (f"C{n},Class {n},K{n},S,T" for n in range(count)),
        ),
        "enrollments": chain(
            ["sourcedId,status,classSourcedId,schoolSourcedId,userSourcedId,role,beginDate,endDate"],
            (
                f"E{n},,C{(n * 7 + night * (n % 200 == 0)) % count},S,U{n // 10},student,2026-08-27,2026-12-03"
                for n in range(people * 10)
            ),
        ),
    }
    return zipped(path, **tables)


def zipped(path, **tables):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, lines in tables.items():
            archive.writestr(f"{name}.csv", "\n".join(lines))
    return path
