"""Logs what each finished run did, to the terminal of `shortlist ui`."""

import dagster as dg

from shortlist.pipeline.ingest.ledger import TURNED_AWAY, Ledger
from shortlist.pipeline.workspace import log
from shortlist.storage.home import Home
from shortlist.storage.ownership import lake_of
from shortlist.storage.publications import Publications

_ENDED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE]
_LATEST_RUNS, _MOST_FILES = 5, 10


class RunMonitor:
    """Watches a Dagster instance for runs that end."""

    def __init__(self, home: Home, instance: dg.DagsterInstance, dagster_url: str) -> None:
        self._home, self._instance, self._url = home, instance, dagster_url
        self._logged = {run.run_id for run in self._ended()}

    def log_finished_runs(self) -> None:
        """Log the files and the outcome of each run that has ended since the last call."""
        for run in reversed([run for run in self._ended() if run.run_id not in self._logged]):
            lake = lake_of(self._home)
            for load in [load for load in Ledger.open(lake).loads if load.run == run.run_id][-_MOST_FILES:]:
                (log.warning if load.status in TURNED_AWAY else log.info)(load.describe())
            if run.is_failure:
                log.warning("The %s run failed: %s/runs/%s", run.job_name, self._url, run.run_id)
            elif any(row.run == run.run_id for row in Publications.open(lake).rows):
                log.info("The %s run published new lists", run.job_name)
            self._logged.add(run.run_id)

    def _ended(self) -> list[dg.DagsterRun]:
        return list(self._instance.get_runs(dg.RunsFilter(statuses=_ENDED), limit=_LATEST_RUNS))
