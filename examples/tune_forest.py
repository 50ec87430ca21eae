"""Tune a random forest for accuracy and for size at once, and take the knee."""

from ray import tune
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier

from raysgl.tune import NSGA2Searcher, knee_result

OBJECTIVES = {"metric": ["accuracy", "nodes"], "mode": ["max", "min"]}


def train(config: dict[str, int]) -> dict[str, float]:
    forest = RandomForestClassifier(config["trees"], max_depth=config["depth"], oob_score=True, random_state=0)
    forest.fit(*load_wine(return_X_y=True))
    return {"accuracy": forest.oob_score_, "nodes": sum(tree.tree_.node_count for tree in forest.estimators_)}


if __name__ == "__main__":
    results = tune.Tuner(
        train,
        param_space={"trees": tune.lograndint(15, 100), "depth": tune.randint(1, 6)},
        tune_config=tune.TuneConfig(
            search_alg=NSGA2Searcher(**OBJECTIVES, population=6), num_samples=18, reuse_actors=True
        ),
        run_config=tune.RunConfig(verbose=0),
    ).fit()
    knee = knee_result(results, **OBJECTIVES)
    print(f"The knee of {len(results)} trials: {knee.config}, accuracy {knee.metrics['accuracy']:.3f}")
