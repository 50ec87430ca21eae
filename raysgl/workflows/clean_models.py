"""The models that `clean` saves, from the images that stay."""

from collections import defaultdict

from raysgl.checks.belonging import MIN_IMAGES
from raysgl.checks.evidence import Evidence
from raysgl.data.dataset import Dataset
from raysgl.decisions.decide import Action, decide
from raysgl.decisions.log import Choice
from raysgl.decisions.matching import Decided
from raysgl.decisions.policy import Policy
from raysgl.detectors.base import MIN_ROWS
from raysgl.sampling import digest
from raysgl.scoring import store
from raysgl.scoring.training import METHOD, Lesson, Trained, adopt_models, train_models
from raysgl.storage.run import INDEX
from raysgl.workflows.session import Session


def save_models(session: Session, dataset: Dataset, evidence: Evidence, decided: Decided, is_released: bool) -> Trained:
    lessons = _lessons(dataset, evidence, decided)
    if is_released:
        adopt_models(dataset, {name: lesson for name, lesson in lessons.items() if not lesson.decisions}, session.run)
    trained = train_models(dataset, lessons, session.options, session.pool, session.run, session.progress)
    reasons = evidence.images.drop_duplicates("category").set_index("category")["unjudged"]
    unjudged = {
        name: reasons.get(name) or "not judged: the run has no model of its category"
        for name in evidence.categories
        if name not in trained.entries
    }
    if trained.entries:
        store.write_index(session.run, store.Index(trained.entries, METHOD, dataset.backbone, dataset.width, unjudged))
    else:
        session.run.discard(INDEX)
    return trained


def _lessons(dataset: Dataset, evidence: Evidence, decided: Decided) -> dict[str, Lesson]:
    """By the default flags and the decisions, so that another threshold trains nothing."""
    images = decide(evidence, decided.by_image, Policy()).images
    images = images[(images["action"] != Action.REMOVE.value) & images["readable"]]
    pictures = images["duplicate_of"].where(images["duplicate_of"] != "", images["path"])
    distinct = images.assign(picture=pictures).drop_duplicates(["destination", "picture"])
    changes = defaultdict(list)
    for decision in decided.by_image.values():
        if decision.choice is not Choice.KEEP:
            for name in (decision.category, decision.to):
                changes[name].append((decision.content, decision.to))
    rows = dataset.table.index.to_numpy()
    return {
        str(name): Lesson(rows[positions], digest(sorted(changes[str(name)])) if name in changes else "")
        for name, positions in distinct.groupby("destination").groups.items()
        if len(positions) >= (MIN_ROWS if name in evidence.shares else MIN_IMAGES)
    }
