"""report.html: the review page as one file, with as many images as fit, each with its picture."""

import base64
import itertools
from collections.abc import Callable

from raysgl.cleaning.checks.registry import all_kinds
from raysgl.cleaning.review.catalogue import Catalogue, Json, View
from raysgl.cleaning.review.page import review_page
from raysgl.cleaning.review.thumbnails import gather_thumbnails
from raysgl.data.backbone import decoding_of
from raysgl.runs.session import Session

MOST_CARDS = 2000
MOST_BYTES = 22 * 2**20  # of JPEG, which makes a page of about 30 MB
DOUBTFUL = 200  # images without a finding that are listed too


def offline_page(catalogue: Catalogue, summary: Json, locate: Callable[[str], str] | None, session: Session) -> bytes:
    cards, typical = _cards(catalogue)
    paths = catalogue.items["path"].loc[list(cards)].tolist()
    wanted = {card["content"]: locate(path) for card, path in zip(cards.values(), paths, strict=True)} if locate else {}
    made = gather_thumbnails(wanted, decoding_of(summary["backbone"]), session)
    pictures, size, listed = {}, 0, []
    for card in cards.values():
        if (data := made.get(card["content"])) and card["content"] not in pictures:
            if (size := size + len(data)) > MOST_BYTES:
                break
            pictures[card["content"]] = base64.b64encode(data).decode()
        listed.append(card)
    data_of_page = {"overview": catalogue.overview(summary), "cards": listed, "typical": typical, "pictures": pictures}
    return review_page(summary["data"]["name"], data_of_page)


def _cards(catalogue: Catalogue) -> tuple[dict[int, Json], dict[str, list[int]]]:
    """The kinds take turns, so that each is shown. An image comes after those that it is shown beside."""
    queues = [catalogue.queue(View(kind)).tolist() for kind in all_kinds()]
    in_turns = [item for turn in itertools.zip_longest(*queues) for item in turn if item is not None]
    doubtful = catalogue.queue(View())[: len(in_turns) + DOUBTFUL].tolist()
    cards: dict[int, Json] = {}
    typical: dict[str, list[int]] = {}
    for card in catalogue.cards(list(dict.fromkeys([*in_turns, *doubtful]))[:MOST_CARDS]):
        beside = [item for finding in card["findings"] for item in finding["companions"]]
        for name in {card["category"], card["suggestion"]} - {"", *typical}:
            typical[name] = catalogue.typical(name)[: 6 if len(catalogue.evidence.categories) <= 50 else 2]
            beside += typical[name]
        if beside:
            cards |= {other["id"]: other for other in catalogue.cards(beside)}
        cards[card["id"]] = card
        if len(cards) >= MOST_CARDS:
            break
    return cards, typical
