"""Table panels: a row for each set of labels, and a column for each label and query."""

from typing import NamedTuple

from .page import Page
from .panels import PLAIN_LINK, Json, panel, target

# In pixels. Other columns share what is left.
FIGURE_WIDTH = 130
FRAMES_SHOWN = 5
WIDTHS_BESIDE_FRAMES = {"instance": 150, "lock": 200, "namespace": 110, "pod": 130,
                        "owner_function": 190, "owner_stack": 155}


class Column(NamedTuple):
    title: str
    unit: str
    query: str


def _override(field: str, properties: Json) -> Json:
    return {"matcher": {"id": "byName", "options": field},
            "properties": [{"id": name, "value": value} for name, value in properties.items()]}


def _shown_as(texts: dict[str, str]) -> Json:
    """The first pattern that matches gives the text."""
    return {"mappings": [{"type": "regex",
                          "options": {"pattern": f"/{pattern}/", "result": {"text": text}}}
                         for pattern, text in texts.items()]}


def _innermost_first() -> Json:
    """Grafana clips a long cell at its end, and from version 12 gives a wrapped one no room."""
    turned = {";".join(["([^;]+)"] * count): " < ".join(f"${n}" for n in range(count, 0, -1))
              for count in range(FRAMES_SHOWN, 1, -1)}
    longest, text = next(iter(turned.items()))
    return _shown_as({f"^.+;{longest}$": f"{text} < ...",
                      **{f"^{pattern}$": text for pattern, text in turned.items()}})


def _frames_overrides(labels: list[str]) -> list[Json]:
    return [*(_override(label, {"custom.width": width})
              for label, width in WIDTHS_BESIDE_FRAMES.items() if label in labels),
            _override("frames", {**_innermost_first(), "custom.minWidth": 250})]


def _page_overrides(page: Page) -> list[Json]:
    to = {**PLAIN_LINK, "title": "The node's own answer for this time range", "url": page.url,
          "targetBlank": True}
    return [_override("page", {**_shown_as({".+": "why?"}), "links": [to], "custom.width": 70,
                               "custom.inspect": False}),
            *(_override(label, {"custom.hidden": True})
              for label in dict.fromkeys(label for label, *_ in page.labels))]


def table(title: str, description: str, labels: list[str], columns: list[Column], *,
          width: int = 24, height: int = 9, empty: str = "No waiting",
          links: dict[str, Json] | None = None, page: Page | None = None) -> Json:
    """The first column's query chooses the rows and their order. `links` is by label."""
    rows = columns[0].query
    queries = [page.label(rows) if page else rows] + [f"({column.query}) and {rows}"
                                                      for column in columns[1:]]
    targets = [target(number, query, instant=True, format="table")
               for number, query in enumerate(queries)]
    # Grafana adds the query's letter to a value's name only if there are several.
    values = [f"Value #{each['refId']}" for each in targets] if columns[1:] else ["Value"]
    order = [name for name in labels if name != "frames"] + values + ["page", "frames"]
    # With a figure's unit, a name that looks like a number would be rewritten, in links too.
    result = panel("table", title, description, (width, height), targets,
                   {"unit": "string", "noValue": empty, "custom": {"inspect": True}},
                   {"showHeader": True,
                    "sortBy": [{"displayName": columns[0].title, "desc": True}]})
    result["transformations"] = [{"id": "merge", "options": {}}, {"id": "organize", "options": {
        "excludeByName": {"Time": True},
        "indexByName": {name: place for place, name in enumerate(order)},
        "renameByName": {value: column.title for value, column in zip(values, columns)}}}]
    result["fieldConfig"]["overrides"] = [
        # `empty` is for the table as a whole, but Grafana would put it in every empty cell too.
        {"matcher": {"id": "byRegexp", "options": ".*"},
         "properties": [{"id": "noValue", "value": "-"}]},
        *(_override(column.title, {"unit": column.unit, "custom.width": FIGURE_WIDTH})
          for column in columns),
        *(_override(label, {"links": [to]}) for label, to in (links or {}).items()),
        *(_frames_overrides(labels) if "frames" in labels else []),
        *(_page_overrides(page) if page else [])]
    return result
