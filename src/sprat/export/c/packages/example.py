"""The files of a package: templates, with blanks such as @name@ filled in for the model."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sprat.compiler import F32
from sprat.compiler.c_syntax import c_literal
from sprat.export.c.inputs import InputFacts
from sprat.export.c.packages.motion import ACCELERATION, ROTATION, Source, motion_sources
from sprat.export.c.packages.stamps import stamped
from sprat.export.c.result import CExport
from sprat.export.c.text import c_string, comment
from sprat.export.checks import Subject

PACKAGES = "arduino", "esp-idf", "zephyr", "cmake"
_TEMPLATES = Path(__file__).with_name("templates")
_CMAKE_TARGETS = "all", "clean", "edit_cache", "help", "install", "m", "package", "rebuild_cache", "test"
_HINTS = {
    ACCELERATION: "1 for g, 9.80665 for m/s2, 1000 for mg",
    ROTATION: "1 for deg/s, 0.0174533 for rad/s",
}
_ZEPHYR_READS = {
    ACCELERATION: "read_axes(SENSOR_CHAN_ACCEL_XYZ, 1 / 9.80665, motion)",
    ROTATION: "read_axes(SENSOR_CHAN_GYRO_XYZ, 57.29578, motion + 3)",
}
_ROUNDED = "(int16_t)(value >= 32767 ? 32767 : value <= -32768 ? -32768 : value + (value < 0 ? -0.5f : 0.5f))"


def check_package(package: str, name: str) -> None:
    if package not in PACKAGES:
        raise ValueError(f"The package {package!r} is unknown. Choose one of {', '.join(PACKAGES)}.")
    if package == "arduino" and name.lower() in ("arduino", "wire"):
        raise ValueError(f"{name}.h would hide a header of Arduino's. Choose another name.")


def packaged(export: CExport, subject: Subject, package: str) -> CExport:
    example = _Example(package, export, subject)
    return replace(export, package_files=example.files(), _remarks=(*export._remarks, *example.remarks()))


class _Example:
    def __init__(self, package: str, export: CExport, subject: Subject) -> None:
        self.package, self.name, self.subject = package, export.name, subject
        self.facts = InputFacts.of(subject)
        is_avr = export.target == "avr"
        self.sources = None if package == "cmake" else motion_sources(self.facts)
        facts, upper = self.facts, self.name.upper()
        # An AVR would miss many readings while it computes, so it takes turns at reading and predicting.
        is_streamed = f"{self.name}_stream_push(" in export.header and facts.is_signal and not is_avr
        self._parts = {
            "sensor": "motion" if self.sources else "own-sensor",
            "driver": f"{package}-motion",
            "application": "stream" if is_streamed else "windows",
        }
        self._blanks = {
            "name": self.name,
            "NAME": upper,
            "library": f"{self.name}_model" if self.name.lower() in _CMAKE_TARGETS else self.name,
            "architectures": "avr" if is_avr else "*",
            "task_stack_bytes": str(4096 + export.stack_bytes + export.output_bytes),
            "type": "int16_t" if facts.counts else "float",
            "scan_format": "%hd" if facts.counts else "%f",
            "reading_size": f"{upper}_CHANNELS" if facts.is_signal else f"{upper}_INPUT_SIZE",
            "reading_comment": self._reading_comment(),
            "most_periods": f"1 + {upper}_WINDOW / 4" if facts.is_signal else "60",
            "period": self._period(),
            "show": self._show(),
            **self._motion(self.sources or []),
        }

    def files(self) -> dict[str, str]:
        """By their paths in the package."""
        root = _TEMPLATES / self.package
        templates = [path for path in sorted(root.rglob("*")) if path.is_file()]
        places = (path.relative_to(root).as_posix().replace("NAME", self.name) for path in templates)
        texts = (stamped(path.name, self._filled(path), self.name) for path in templates)
        return dict(zip(places, texts, strict=True))

    def remarks(self) -> Iterator[str]:
        """What the user has to supply before the example runs."""
        if self.package == "cmake":
            return
        if not self.sources:
            yield "To do: write read_sensor in the example. Until then it stops after the self-test."
        elif not all(source.factor for source in self.sources):
            yield "To do: state the units, with --units or in the example's `channels`. Until then it stops."
        if self.facts.is_signal and not self.facts.rate:
            yield "To do: state the rate, with --rate or in the example's `period_us`. Until then it stops."

    def _filled(self, path: Path) -> str:
        """A user's text is never searched for blanks."""

        def content(found: re.Match[str]) -> str:
            if found[1] in self._blanks:
                return self._blanks[found[1]]
            return self._filled(_TEMPLATES / "parts" / f"{self._parts.get(found[1], found[1])}.c")

        return re.sub(r"@(\w+)@", content, path.read_text("utf-8"))

    def _period(self) -> str:
        facts = self.facts
        if not facts.is_signal:
            period, remark = 1_000_000, "one sample a second"
        elif not facts.rate:
            period, remark = 0, "SET THIS: a million, over the readings a second of the training data"
        else:
            period = min(max(round(1e6 / facts.rate), 1), 2**32 - 1)
            remark = f"{facts.rate_text} readings a second, as in the training data"
        return f"static uint32_t period_us = {period}ul; /* {remark} */"

    def _reading_comment(self) -> str:
        facts = self.facts
        what = "One reading of each channel" if facts.is_signal else "One whole sample"
        scale = "as counts" if facts.counts else "in the units of the training data"
        units = [f" in {unit}" if unit else "" for unit in facts.units or [""] * facts.channels]
        listed = ", ".join(name + unit for name, unit in zip(facts.names[:16], units, strict=False))
        order = f": {listed}" if 0 < len(facts.names) <= 16 else ""
        return comment(f"{what}, {scale}{order}. {self.name}.h has the details.").rstrip()

    def _show(self) -> str:
        name, subject = self.name, self.subject
        if subject.task == "values":
            body = f"for (int i = 0; label >= 0 && i < {name.upper()}_OUTPUT_SIZE; i++) say_value(values[i]);"
        elif self.package == "arduino":  # whose SAY takes literals, which stay in flash
            cases = (
                f"    case {k}: SAY({c_string(str(c))}); break;\n" for k, c in enumerate(subject.class_names)
            )
            body = f"(void)values;\n    switch (label) {{\n{''.join(cases)}    }}"
        else:
            body = f"(void)values;\n    if (label >= 0) SAY({name}_classes[label]);"
        return f"static void show(int label, const float *values)\n{{\n    {body}\n}}\n"

    def _motion(self, sources: list[Source]) -> dict[str, str]:
        facts, rows = self.facts, []
        for k, (index, factor) in enumerate(sources):
            numbers = ", ".join(c_literal(number, F32) for number in (factor, *facts.counts[k : k + 1]))
            unit = f" in {facts.units[k]}" if factor else f". SET THE FACTOR: {_HINTS[index // 3 * 3]}"
            rows.append(comment(facts.names[k] + unit, indent="    ") + f"    {{{index}, {numbers}}},")
        kinds = sorted({source.place // 3 * 3 for source in sources})
        return {
            "channel_rows": "\n".join(rows),
            "count_member": ", count" if facts.counts else "",
            "per_count": " / channels[c].count" if facts.counts else "",
            "stored_value": _ROUNDED if facts.counts else "value",
            "suits_lsm9ds1": str(int(facts.rate < 125)),
            "zephyr_reads": " &&\n           ".join(_ZEPHYR_READS[kind] for kind in kinds),
        }
