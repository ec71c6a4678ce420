import json
import subprocess
import sys
from dataclasses import replace
from hashlib import sha256

import numpy as np
import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from shortlist.errors import InputError, ShortlistError
from shortlist.evaluation import TEST, Bench, SplitSpec, TuningSettings, assess, check_tuning, make_folds
from shortlist.models.base import ModelConfig, Range, RatingModel
from shortlist.models.registry import ModelSpec


class Guess(RatingModel):
    """Predicts one rating for everything, and goes wrong in the way it is told to."""

    class Config(ModelConfig):
        rating: float = 1.0
        fault: str = "none"

    name = "guess"
    space = {"rating": Range(1.0, 5.0), "fault": ("none", "none", "none", "raise", "diverge")}  # noqa: RUF012

    def fit(self, data, seed):
        if self.config.fault == "raise":
            raise ArithmeticError("singular")
        self.rating = np.nan if self.config.fault == "diverge" else self.config.rating

    def score(self, data, users):
        return np.full((len(users), data.n_items), self.rating, np.float32)

    def predict(self, data, users, items):
        return np.full(len(users), self.rating)


@pytest.fixture
def fits():
    return []


@pytest.fixture
def tune(tastes, register, fits):
    register(Guess)

    def run(spec="guess", events=tastes, split="pairs", storage=None, on_trial=None, **tuning):
        bench = Bench(events, make_folds(events, SplitSpec.parse(split), 0), prepare=fits.append)
        settings = TuningSettings(**{"metric": "rmse"} | tuning)
        return assess(ModelSpec.parse(spec), bench, settings, storage=storage, on_trial=on_trial)

    return run


def outcomes(result):
    return [(trial.number, trial.settings, trial.state, trial.value, trial.fold_values) for trial in result.trials]


def test_without_a_budget_the_defaults_are_used(tune):
    result = tune()
    assert (result.trials, result.settings) == ([], {"rating": 1.0, "fault": "none"})


def test_a_grid_tries_every_combination_on_every_fold(tune):
    reported = []
    result = tune(
        grid={"guess": {"rating": [2, 3.5, 5], "fault": ["none", "raise"]}}, folds=3, on_trial=reported.append
    )
    assert reported == result.trials
    assert [trial.state for trial in reported] == ["complete", "failed"] * 3
    assert reported[1].error == "ArithmeticError: singular"
    assert all(len(set(t.fold_values)) == 3 and t.value == pytest.approx(np.mean(t.fold_values)) for t in reported[::2])
    assert result.settings == {"rating": 3.5, "fault": "none"}


def test_optuna_starts_from_the_defaults_keeps_to_its_budget_and_finds_the_optimum(tune, tastes, capfd):
    result = tune("guess:fault=none", trials=20)
    assert len(result.trials) == 20
    assert result.trials[0].settings["rating"] == 1
    assert result.settings["rating"] == pytest.approx(tastes.rating.mean(), abs=0.25)
    assert result.validation["rmse"] == min(trial.value for trial in result.trials)
    assert capfd.readouterr() == ("", "")


def test_fixed_settings_are_not_searched(tune):
    assert {trial.settings["rating"] for trial in tune("guess:rating=2", trials=6).trials} == {2}
    assert tune("guess:rating=2", grid={"guess": {"rating": [3, 4]}}).trials == []


def test_settings_that_come_up_again_are_not_fitted_again(tune, fits):
    result = tune("guess:rating=2", trials=12)
    assert [trial.number for trial in result.trials] == list(range(12))
    assert len(fits) == len({trial.settings["fault"] for trial in result.trials}) + 2


def test_a_diverged_model_is_not_credited_with_the_fallbacks_results(tune):
    result = tune(grid={"guess": {"fault": ["diverge", "none"]}})
    assert "diverged" in result.trials[0].error
    assert result.settings["fault"] == "none"
    with pytest.raises(InputError, match="diverged"):
        tune("guess:fault=diverge")


def test_a_search_in_which_every_trial_fails_says_why(tune):
    with pytest.raises(ShortlistError, match=r"Every trial .* singular"):
        tune("guess:fault=raise", trials=3)


def test_poor_trials_are_pruned_across_folds(tune):
    trials = tune("guess:fault=none", trials=15, folds=4).trials
    pruned = [trial for trial in trials if trial.state == "pruned"]
    assert pruned
    assert all(len(trial.fold_values) < 4 for trial in pruned)


def test_poor_trials_are_pruned_on_a_sample_of_users(tune, monkeypatch):
    monkeypatch.setattr("shortlist.evaluation.tuning.trials.PREVIEW_USERS", 15)
    result = tune("als:rank=4", trials=14, metric="ndcg@5")
    assert [] in [trial.fold_values for trial in result.trials if trial.state == "pruned"]
    assert result.validation["ndcg@5"] == max(trial.value for trial in result.trials if trial.state == "complete")


@pytest.mark.parametrize(("split", "folds"), [("pairs", None), ("date", 3), ("kfold:folds=2", None), ("rolling", None)])
def test_test_data_never_steers_a_folds_settings(tune, tastes, split, folds):
    is_test = make_folds(tastes, SplitSpec.parse(split), 0)[0] == TEST
    spoiled = replace(tastes, rating=np.where(is_test, np.float32(1), tastes.rating))
    honest, other = (tune(events=events, split=split, trials=6, folds=folds) for events in (tastes, spoiled))
    assert outcomes(honest)[:6] == outcomes(other)[:6]
    assert (honest.folds[0].settings, honest.folds[0].validation) == (
        other.folds[0].settings,
        other.folds[0].validation,
    )
    assert honest.folds[0].test != other.folds[0].test


@pytest.mark.parametrize("plan", [{"trials": 14, "folds": 3}, {"grid": {"guess": {"rating": list(range(10))}}}])
def test_an_interrupted_search_resumes_to_the_same_result(tune, tmp_path, fits, plan):
    undisturbed = tune(**plan)
    needed = len(fits)

    def interrupt(trial):
        if trial.number == 7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune(storage=tmp_path, on_trial=interrupt, **plan)
    [journal] = tmp_path.iterdir()
    journal.write_text(journal.read_text() + '{"op_code": 4, "wor')
    resumed = tune(storage=tmp_path, **plan)
    assert len(fits) == 2 * needed
    assert [trial.number for trial in resumed.trials if trial.resumed] == list(range(8))
    assert outcomes(resumed) == outcomes(undisturbed) == outcomes(tune(storage=tmp_path, **plan))
    assert resumed.test == undisturbed.test


def test_new_data_starts_a_new_search_from_the_last_best_settings(tune, tastes, tmp_path):
    yesterday = tune(events=tastes.select(tastes.time < 9e11), trials=8, storage=tmp_path)
    today = tune(trials=8, storage=tmp_path)
    assert today.trials[0].settings == yesterday.settings != yesterday.trials[0].settings
    assert not any(trial.resumed for trial in today.trials)
    assert outcomes(tune(trials=8, storage=tmp_path)) == outcomes(today)


@pytest.mark.parametrize(
    ("ending", "rating"), [('{"best": {"rating": 3.25, "fault": "none"}}\n', 3.25), ('{"trial": {"num', 2.5)]
)
def test_a_search_stored_in_format_1_gives_the_warm_start(tune, tmp_path, ending, rating):
    name = "guess by rmse in fold 0"
    head = json.dumps({"subject": name, "fingerprint": "0a1b", "start": {"rating": 2.5, "fault": "none"}})
    (old := tmp_path / f"{sha256(name.encode()).hexdigest()[:20]}.jsonl").write_text(f"{head}\n{ending}")
    first = tune(trials=2, storage=tmp_path)
    assert first.trials[0].settings["rating"] == rating
    assert not old.exists()
    assert outcomes(tune(trials=2, storage=tmp_path)) == outcomes(first)


def test_optuna_reads_the_stored_study_and_it_does_not_grow_from_night_to_night(tune, tastes, tmp_path):
    tune(events=tastes.select(tastes.time < 9e11), trials=8, storage=tmp_path)
    today = tune(trials=8, storage=tmp_path)
    [file] = tmp_path.iterdir()
    study = optuna.load_study(storage=JournalStorage(JournalFileBackend(str(file))), study_name=None)
    assert [(trial.user_attrs["settings"], trial.value) for trial in study.trials] == [
        (trial.settings, trial.value) for trial in today.trials
    ]
    stored = file.read_bytes()
    tune(trials=8, storage=tmp_path)
    assert file.read_bytes() == stored


def test_a_search_in_which_every_trial_failed_is_run_again(tune, tmp_path, fits):
    for _ in range(2):
        with pytest.raises(ShortlistError, match="Every trial"):
            tune("guess:fault=raise", trials=3, storage=tmp_path)
    assert len(fits) == 6


def test_a_model_that_cannot_give_the_metric_is_not_searched(tune):
    result = tune("als:rank=4", trials=3)
    assert result.trials == []
    assert "rmse" not in result.validation


@pytest.mark.parametrize(
    ("tuning", "message"),
    [
        ({"metric": "rsme"}, "Did you mean 'rmse'"),
        ({"grid": {"alz": {}}}, "no model 'alz'"),
        ({"grid": {"als": {"rnak": [8]}}}, r"\[tuning.grid.als\]: unknown setting 'rnak'"),
        ({"grid": {"als": {"rank": [8, -1]}}}, "'rank' cannot be -1"),
        ({"grid": {"als": {"rank": []}}}, "'grid' cannot be"),
        ({"grid": {"als": {"rank": [8] * 101, "iterations": [1] * 100}}}, "10,100 combinations"),
        ({"folds": 1}, "'folds' cannot be 1"),
    ],
)
def test_mistaken_settings_are_explained(tuning, message):
    with pytest.raises(InputError, match=message):
        check_tuning(TuningSettings.parse(tuning, "[tuning]"))


def test_optuna_is_not_imported_until_a_search():
    code = "import sys, shortlist.evaluation; sys.exit('optuna' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_settings_decide_whether_a_model_has_rating_metrics(tune, monkeypatch):
    monkeypatch.setattr(Guess, "predicts_ratings", property(lambda model: model.config.rating > 1))
    assert "rmse" not in tune().test
    assert tune(grid={"guess": {"rating": [1, 3]}}).settings["rating"] == 3
