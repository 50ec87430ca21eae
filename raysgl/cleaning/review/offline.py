"""report.html: the review page as one file, with as many images as fit, each with its picture."""

import base64
import itertools
from collections.abc import Callable, Mapping

import numpy as np

from raysgl.cleaning.checks.registry import all_kinds
from raysgl.cleaning.decisions.decide import ACTION_BY_CHOICE, ACTION_ON_A_PROPOSAL, Outcome
from raysgl.cleaning.review.catalogue import ALL, Catalogue, View
from raysgl.cleaning.review.page import review_page
from raysgl.cleaning.review.standing import Json, standings
from raysgl.cleaning.review.thumbnails import gather_thumbnails
from raysgl.data.backbone import decoding_of
from raysgl.runs.session import Session
from raysgl.sampling import digest

MOST_CARDS = 2000
MOST_BYTES = 22 * 2**20  # of JPEG, which makes a page of about 30 MB
DOUBTFUL = 200  # images without a finding that are listed too


def offline_page(
    catalogue: Catalogue, outcome: Outcome, summary: Json, locate: Callable[[str], str] | None, session: Session
) -> bytes:
    cards, typical = _cards(catalogue)
    wanted = {}
    if locate:
        paths = catalogue.items["path"]
        wanted = {card["content"]: catalogue.subject(item, locate(paths.at[item])) for item, card in cards.items()}
    made = gather_thumbnails(wanted, decoding_of(summary["backbone"]), session)
    pictures, size, listed = {}, 0, {}
    for item, standing in standings(outcome, list(cards), catalogue.decisions).items():
        content = cards[item]["content"]
        if (data := made.get(content)) and content not in pictures:
            if (size := size + len(data)) > MOST_BYTES:
                break
            pictures[content] = base64.b64encode(data).decode()
        listed[item] = cards[item] | standing
    data_of_page = {
        "overview": catalogue.overview(summary),
        "cards": list(listed.values()),
        "queues": {kind: _entries(catalogue, kind, listed) for kind in (ALL, *all_kinds())},
        "typical": typical,
        "report": digest(summary["id"], summary.get("basis"), sorted(map(repr, catalogue.decisions.items()))),
        "actions": {"usual": ACTION_BY_CHOICE, "proposal": ACTION_ON_A_PROPOSAL},
        "pictures": pictures,
    }
    return review_page(summary["data"]["name"], data_of_page)


def _entries(catalogue: Catalogue, kind: str, listed: Mapping[int, Json]) -> list[Json]:
    """A group is there whole, or not at all."""
    queue = catalogue.queue(View(kind))
    members = {item: catalogue.members(item, kind) for item in queue[np.isin(queue, list(listed))].tolist()}
    return [{"id": item, "members": own} for item, own in members.items() if all(one in listed for one in own)]


def _cards(catalogue: Catalogue) -> tuple[dict[int, Json], dict[str, list[int]]]:
    """The kinds take turns, so that each is shown."""
    queues = [
        [catalogue.members(item, kind) for item in catalogue.queue(View(kind))[:MOST_CARDS].tolist()]
        for kind in all_kinds()
    ]
    in_turns = [item for turn in itertools.zip_longest(*queues, fillvalue=()) for members in turn for item in members]
    doubtful = catalogue.queue(View())[: len(in_turns) + DOUBTFUL].tolist()
    cards: dict[int, Json] = {}
    typical: dict[str, list[int]] = {}
    for card in catalogue.cards(list(dict.fromkeys([*in_turns, *doubtful]))[:MOST_CARDS]):
        for name in sorted({card["category"], card["suggestion"]} - {"", *typical}):
            typical[name] = catalogue.typical(name)[: 6 if len(catalogue.evidence.categories) <= 50 else 2]
            cards |= {other["id"]: other for other in catalogue.cards(typical[name])}
        cards[card["id"]] = card
        if len(cards) >= MOST_CARDS:
            break
    return cards, typical
