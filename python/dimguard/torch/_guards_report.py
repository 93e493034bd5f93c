"""One report on the variants of all a function's signatures, with recompile causes first."""

import html
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dimguard._reports import Report
from dimguard.torch import _causes
from dimguard.torch._causes import FIRST_CALL, Cause, in_python
from dimguard.torch._code import Origin

_Json = dict[str, Any]
_Origins = Mapping[str, Collection[Origin]]  # By line.

_MAX_ROWS = 8  # Per kind of row, in the text report. The dict and the HTML page have all rows.
_ROWS = {"declarations": "declared", "guards": "guards", "requirements": "requires"}
_CONDITIONS = ("guards", "requirements", "dropped", "specialized")
_ASSUMED = "the capture assumed it"  # The library's `why` for a tracer's assumption.
_FOOTER = "<p>Made by dimguard"


class SignatureReport(NamedTuple):
    """The library's report on one signature, the cause of its first variant, and its guards'
    origins."""

    report: Report
    cause: Cause
    origins: _Origins


def _origin_of(guard: _Json, origins: _Origins) -> Origin | None:
    """Picks among a line's origins. Only specialising a size gives a `size == constant` guard."""
    is_constant = re.fullmatch(r"[^<>!=]+ == -?\d+", guard["expr"])
    order = (
        ["specialises", "branches", "assumes"]
        if is_constant
        else ["branches", "assumes", "specialises"]
    )
    candidates = origins.get(guard["where"], ())
    return min(candidates, key=lambda each: order.index(each.action), default=None)


def _cause_of(variants: Sequence[_Json], position: int, origins: _Origins) -> Cause:
    variant, earlier = variants[position], variants[:position]
    reason = variant["reason"]
    if reason is None:
        return Cause("it was compiled ahead, to cover the declared sizes")
    condition, _, sizes = reason.partition(" is false at ")
    guards = (g for each in reversed(earlier) for g in each["guards"] if g["expr"] == condition)
    failed = next(guards, None)
    if failed is None:
        return _causes.of_reason(reason)
    # The dim is dynamic by now. If the function itself specialises it, blame that and not the
    # policy.
    dim = condition.partition(" == ")[0]
    failed = next((g for g in variant["specialized"] if g["expr"].startswith(f"{dim} ==")), failed)
    origin, detail = _origin_of(failed, origins), f"at {in_python(sizes)}"
    return _causes.of_guard(failed, origin, detail, variants[-1]["guards"])


def causes_in(
    variants: Sequence[_Json], first: Cause, origins: _Origins
) -> Iterator[tuple[Cause, float]]:
    """Yields the cause and the compile seconds of each of a signature's variants."""
    for position, each in enumerate(variants):
        cause = _cause_of(variants, position, origins) if position else first
        yield cause, each["compile_seconds"]


def _ranked(compiles: Sequence[tuple[Cause, float]]) -> list[_Json]:
    totals: dict[Cause, _Json] = {}
    for cause, seconds in compiles:
        if cause != FIRST_CALL:
            start = {"what": cause.what, "where": cause.where, "fix": cause.fix}
            total = totals.setdefault(cause._replace(detail=None), start)
            total["compiles"] = total.get("compiles", 0) + 1
            total["compile_seconds"] = total.get("compile_seconds", 0) + seconds
    return sorted(totals.values(), key=lambda each: (-each["compiles"], -each["compile_seconds"]))


def _explained(variant: _Json, part: SignatureReport) -> _Json:
    """Returns the variant with the user's source text as the reason for each assumed condition."""

    def explain(guard: _Json) -> _Json:
        origin = _origin_of(guard, part.origins) if guard["why"] == _ASSUMED else None
        return guard | {"why": origin.code} if origin else guard

    return variant | {key: list(map(explain, variant[key])) for key in _CONDITIONS}


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _condition_lines(conditions: Sequence[_Json]) -> Iterator[str]:
    """Sizes that the policy specialised share a line. Equal dims all use their representative's
    name."""
    fixed = [each["expr"] for each in conditions if _causes.is_from_policy(each)]
    if fixed:
        more = f", and {len(fixed) - 4} more" if len(fixed) > 4 else ""
        yield f"{in_python(', '.join(fixed[:4]))}{more}  # constant by the policy"
    representatives = {
        f"`{later}`": f"`{x}`" for later, x in _causes.equal_dims(conditions).items()
    }
    for each in conditions:
        text = each["expr"]
        if text not in fixed:
            for later, first in representatives.items():
                text = text if _causes.EQUALITY.fullmatch(text) else text.replace(later, first)
            where = (each["where"] or "").rpartition("site-packages/")[2]
            cause = ": ".join(filter(None, [where, each["why"]]))
            yield f"{in_python(text)}  # {cause}" if cause else in_python(text)


def _variant_lines(variant: _Json) -> Iterator[str]:
    yield f"variant {variant['id']}: {variant['cause']}"
    for key, label in _ROWS.items():
        lines = list(_condition_lines(variant[key])) or ["none"] * (key == "guards")
        if len(lines) > _MAX_ROWS:
            lines[_MAX_ROWS - 1 :] = [f"and {len(lines) - _MAX_ROWS + 1} more"]
        yield from (f"  {'' if k else label:10}{line}" for k, line in enumerate(lines))


def _text(data: _Json, coverage: str) -> str:
    counts = _counted(len(data["variants"]), "variant"), _counted(data["compiles"], "compile")
    lines = [f"{counts[0]}, from {counts[1]} in {data['compile_seconds']:.2f} s. {coverage}"]
    for rank, each in enumerate(data["causes"], 1):
        cost = f"{_counted(each['compiles'], 'compile')}, {each['compile_seconds']:.2f} s"
        lines += ["", "causes, the most frequent first"] * (rank == 1)
        lines.append(f"  {rank}. {each['what']}: {cost}")
        lines += [f"     {key:7}{each[key]}" for key in ("where", "fix") if each[key]]
    for each in data["variants"]:
        lines += ["", *_variant_lines(each)]
    # Replace control characters, so that source text and string arguments cannot drive the
    # terminal.
    return "".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", line) + "\n" for line in lines)


def _as_html(text: str | None) -> str:
    return re.sub("`(.+?)`", r"<code>\1</code>", html.escape(text or ""))


def _causes_card(causes: Sequence[_Json]) -> str:
    rows = "".join(
        f"<tr><td class=r>{each['compiles']}<td>{_as_html(each['what'])}"
        f"<td>{_as_html(each['where'])}<td>{html.escape(each['fix'] or '')}\n"
        for each in causes
    )
    head = "<tr><th class=r>compiles<th>cause<th>where<th>fix\n"
    return f"<h2>Why it compiled again</h2>\n<div class=card><table>{head}{rows}</table></div>\n"


def _page(parts: Sequence[SignatureReport], causes: Sequence[_Json]) -> str:
    """Merges the library's page for each signature, renumbering variants, since each starts at
    0."""
    sections, first = [_causes_card(causes)] if causes else [], 0
    for part in parts:
        body = part.report.html[part.report.html.index("<h2>") : part.report.html.rindex(_FOOTER)]
        body = re.sub(r"(?<=[Vv]ariant )\d+", lambda n, by=first: str(int(n[0]) + by), body)  # type: ignore[misc]
        for line, origins in part.origins.items():
            code = "; ".join(dict.fromkeys(each.code for each in origins))
            body = body.replace(html.escape(f"{line}: {_ASSUMED}"), html.escape(f"{line}: {code}"))
        if len(parts) > 1:
            sections.append(f"<h2>From variant {first}: {_as_html(str(part.cause))}</h2>\n")
        sections.append(body)
        first += len(part.report["variants"])
    page = parts[0].report.html
    return page[: page.index("<h2>")] + "".join(sections) + page[page.rindex(_FOOTER) :]


def report_on(
    parts: Sequence[SignatureReport],
    dropped: Sequence[tuple[Cause, float]],
    compiles: int,
    seconds: float,
) -> Report:
    """Merges the signatures' reports. `dropped` has the cause and seconds of each variant that is
    gone."""
    parts = [each for each in parts if each.report["variants"]] or parts[:1]
    variants: list[_Json] = []
    causes = list(dropped)
    for part in parts:
        part_variants = part.report["variants"]
        for variant, cause in zip(
            part_variants, causes_in(part_variants, part.cause, part.origins), strict=True
        ):
            causes.append(cause)
            variants.append(
                _explained(variant, part) | {"id": len(variants), "cause": str(cause[0])}
            )
    missed = next((each.report["missed"] for each in parts if each.report["missed"]), None)
    data: _Json = {"covered": all(each.report["covered"] for each in parts), "missed": missed}
    data |= {"variants": variants, "causes": _ranked(causes)}
    data |= {"compiles": compiles, "compile_seconds": seconds}
    coverage = "Other sizes may compile again."
    if data["covered"]:
        coverage = "Every size that the declarations allow is proven to be covered."
    return Report(_text(data, coverage), json.dumps(data), _page(parts, data["causes"]))
