"""What a soak has done and found. Violations are told at once, and the first one's evidence is kept."""

import shutil
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress

from campussync.local import samples

FAULTS, DRILLS, TRANSCRIPTS = "Faults injected", "Drills completed", "Transcripts"
_AMID_SECONDS = 2
DUE, AMID_FAULTS = "due", f"arrived within {_AMID_SECONDS} s of a fault"


class Record:
    def __init__(self, seed, evidence):
        self._seed, self._evidence, self._began = seed, evidence, time.monotonic()
        self.counts, self.violations = defaultdict(Counter), []
        self._journal, self._lock = [], threading.Lock()
        self._struck_at = -_AMID_SECONDS

    def seconds(self):
        return time.monotonic() - self._began

    def count(self, title, name, number=1):
        with self._lock:
            self.counts[title][name] += number

    def note_fault(self):
        self._struck_at = self.seconds()

    def is_amid_faults(self):
        return self.seconds() - self._struck_at < _AMID_SECONDS

    def log(self, what):
        self._journal.append(f"{time.time():.2f} {what}\n")

    def say(self, what):
        self.log(what)
        print(f"seed {self._seed} {self.seconds():5.0f} s  {what}", flush=True)

    def violate(self, what):
        with self._lock:
            if what not in self.violations:
                self.violations.append(what)
                self.say(f"VIOLATION {what}")

    def keep_evidence(self, rig):
        """The databases as they first are, before any rerun has changed them, and the logs so far."""
        if not self._evidence.exists():
            self._evidence.mkdir(parents=True)
            for name in ("ledger", *samples.databases()):
                with suppress(OSError):
                    (self._evidence / f"{name}.sql").write_text(rig.dump(name))
            self.say(f"The evidence is in {self._evidence}")
        (self._evidence / "faults.log").write_text("".join(self._journal))
        for log in (*rig.home.path.glob("*.log"), *rig.home.path.glob("logs/*.log")):
            shutil.copy(log, self._evidence)


def summary(counts, violations, seconds):
    """Every count, and then the figures that docs/proof.md quotes."""
    lines = []
    for title, numbers in sorted(counts.items(), key=lambda each: each[0] != FAULTS):
        lines += ["", title, *(f"{number:12,}  {name}" for name, number in sorted(numbers.items()))]

    def judged(what):
        return sum(number for name, number in counts["Judged"].items() if name.endswith(what))

    lines += [
        "",
        f"Judged {judged('runs that succeeded'):,} runs that succeeded, {judged('health that was ok'):,} answers of ok "
        f"and {judged('views of the ODS'):,} views of the ODS. Completed {counts[DRILLS].total():,} drills.",
    ]
    if due := counts[TRANSCRIPTS][DUE]:
        amid = counts[TRANSCRIPTS][AMID_FAULTS]
        lines.append(f"{amid / due:.0%} of the transcripts ({amid:,} of {due:,}) {AMID_FAULTS}.")
    lines += [f"VIOLATION {each}" for each in violations]
    lines.append(f"{counts[FAULTS].total():,} faults, {len(violations)} violations, {seconds / 60:.1f} minutes")
    return "\n".join(lines)
