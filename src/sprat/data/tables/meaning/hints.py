"""What names suggest. They only break ties that the data leaves."""

import functools
import re

from sprat.data.tables.reading.cells import words


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


PEOPLE = _set(
    "subject subj participant user person patient volunteer wearer speaker proband sujet sujeto persona"
)
RECORDINGS = _set("recording session trial run take experiment file filename clip")
COUNTERS = _set("index idx row counter seq sequence sample packet frame unnamed")
IDS = _set("id uuid guid")
SERIALS = _set("no nr num number name index idx code counter 0") | IDS
SERIAL_WORDS = _set("key ref serial record entry") | SERIALS
TIMES = _set("time timestamp datetime date epoch epoc elapsed millis micros zeit temps tiempo")
CLOCKS = _set(
    "t ts utc unix uptime clock tick ticks stamp s sec secs second seconds ms msec us usec ns nanos"
)
_CALENDAR = [
    _set(names)
    for names in (
        "year yr jahr année annee año ano anno",
        "month monat mois mes mese",
        "day tag jour día dia giorno",
        "hour hr stunde heure hora ora",
        "minute minuto",
    )
]
AMOUNTS = _set(
    "amount price cost income salary wage revenue sales balance value total count size weight mass length "
    "distance area volume population score bytes duration age cents usd eur betrag preis"
)
MEASURES = _set("value signal channel ch feature f a v")
LABELS = _set("label labels class activity gesture target")
NORMAL = _set("normal ok good healthy nominal benign")
NO = _set("0 false no")
ANOMALIES = _set("anomaly anomalies anomalous abnormal outlier fault faults faulty failure broken bad defect")
SENSORS = _set("sensor tag device node type") | IDS

# Before a number in a path.
PERSON_PREFIXES = PEOPLE | _set("s p u sub id")
SESSION_PREFIXES = _set("session sess day")
TAKE_PREFIXES = _set("take trial rep repeat run try t r frame part segment chunk")
FILE_PREFIXES = _set("file sample data rec recording clip log capture img image pic photo dsc")
MANNERS = _set("left right up down in out on off fast slow low mid med medium high small large cw ccw")
_ACTIVITY = re.compile(
    r"(walk|run|jog|sit|stand|lie|ly|lay|jump|idle|rest|still|fall|wav|shak|punch)(e|.?ing)?|yes"
)

_PARTS = {
    "train": "train training learn entrenamiento entrainement apprentissage treino treinamento",
    "val": "val valid validation validate dev validacion validierung",
    "test": "test testing tests eval evaluation holdout prueba teste",
}
_PART = re.compile(
    "(?:{})(?:set|data|daten|images|imgs)?".format(
        "|".join(f"(?P<{part}>{'|'.join(names.split())})" for part, names in _PARTS.items())
    )
)


@functools.lru_cache(1024)
def core(name: str) -> str:
    """'Subject_ID' and 'subjectno' without what only says that they are numbered."""
    return "".join(word for word in words(name) if word not in SERIALS).removesuffix("id")


def is_label_name(name: str) -> bool:
    return core(name) in LABELS


def is_id_name(name: str) -> bool:
    parts = words(name)
    return bool(IDS.intersection(parts[:1] + parts[-1:])) or name.startswith("__index_level")


def is_unit_name(name: str) -> bool:
    """As cow_id, Subject and recording_no are."""
    return is_id_name(name) or core(name) in PEOPLE or core(name) in RECORDINGS


def is_counter_name(name: str) -> bool:
    """As index is, and No, which says nothing more. A column that has only its number is none."""
    return core(name) in COUNTERS or not (core(name) or name.isdigit())


def is_time_name(name: str) -> bool:
    parts = words(name)
    is_clock = name != "T" and bool(parts) and CLOCKS.issuperset(parts)
    return is_clock or bool(TIMES.intersection(parts)) or "".join(parts).startswith(("timestamp", "datetime"))


def is_duration_name(name: str) -> bool:
    """As 'reaction time' is, and 'time (ms)' is not."""
    own = {word for word in words(name) if word not in TIMES | CLOCKS | {"min", "h", "hours", "days"}}
    return bool(own) and not {"date", "timestamp", "stamp"}.intersection(words(name)) and is_time_name(name)


def calendar_place(name: str) -> int | None:
    """0 for a year, 1 for a month and so on."""
    return next((place for place, names in enumerate(_CALENDAR) if name.strip().lower() in names), None)


def is_activity(name: str) -> bool:
    return any(map(_ACTIVITY.fullmatch, words(name)))


def part_of(name: str) -> str | None:
    """'train', 'val' or 'test', for names such as training_set, Pump_TEST and X_val."""
    if not _PART.search(name.lower()):  # the usual case, and it is asked of every file
        return None
    found = {match.lastgroup for word in words(name) if (match := _PART.fullmatch(word))}
    return found.pop() if len(found) == 1 else None
