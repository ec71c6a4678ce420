import re
import tomllib
from pathlib import Path

import dagster as dg
import pyarrow as pa
import pytest
import yaml
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import WorkspaceFileTarget

from shortlist.config.settings import Settings
from shortlist.orchestration.instance import open_instance
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake

ROOT = Path(__file__).parents[2]
INFRA = ROOT / "infra"


@pytest.fixture(scope="module")
def services():
    return yaml.safe_load((INFRA / "compose.yaml").read_text())["services"]


def test_only_web_pages_are_published_and_only_on_loopback(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert sorted(ports) == [f"127.0.0.1:{port}:{port}" for port in (3000, 3001, 5000, 8080)]
    assert not any("network_mode" in service for service in services.values())


def test_no_password_has_a_default_and_workers_get_none(services):
    variables = [pair for service in services.values() for pair in service.get("environment", {}).items()]
    passwords = [value for name, value in variables if "PASSWORD" in name]
    assert passwords and all(value.startswith("${POSTGRES_PASSWORD:?") for value in passwords)
    assert not [value for _, value in variables if re.search(r"://[^/@]*:[^/@]*@", value)]
    assert "environment" not in services["spark-worker"]
    assert services["spark-worker"]["volumes"] == ["lake:/data/home/lake"]


def test_nothing_runs_as_root_and_our_image_is_never_pulled(services):
    assert re.findall(r"^USER (\S+)", (INFRA / "Dockerfile").read_text(), re.MULTILINE) == ["10001"]
    for service in services.values():
        if service["image"] == "shortlist":
            assert "user" not in service and service["pull_policy"] in ("never", "build")
        else:
            assert service["user"] == "postgres"


def test_the_build_gets_the_files_that_it_copies():
    allowed = re.findall(r"^!(.+)", (INFRA / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    copied = re.search(r"^COPY (.+) \S+$", (INFRA / "Dockerfile").read_text(), re.MULTILINE)[1].split()
    assert set(copied) <= set(allowed) and all((ROOT / name).exists() for name in allowed)


def test_the_deployed_settings_are_those_of_a_home(services, tmp_path):
    home, deployed = Home.at(tmp_path), yaml.safe_load((INFRA / "dagster.yaml").read_text())
    open_instance(home).dispose()
    assert deployed.pop("storage")["postgres"]["postgres_url"]["env"] in services["dagster-daemon"]["environment"]
    assert deployed == yaml.safe_load((home.dagster / "dagster.yaml").read_text())
    settings = Settings.parse(tomllib.loads((INFRA / "shortlist.toml").read_text()), "infra")
    assert settings.spark in services["spark-worker"]["command"].split()


def test_the_documented_project_depends_on_our_assets(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "cluster.md").read_text().partition("## In an existing Dagster project")[2]
    for language, name in {"yaml": "workspace.yaml", "python": "shop.py"}.items():
        (tmp_path / name).write_text(re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.setenv("SHORTLIST_HOME", str(tmp_path / "home"))
    Lake(Home.at().create().lake).put(
        "recommendations", pa.table({"user_id": ["a", "a", "b"], "item_id": [*"xyx"], "rank": [1, 2, 1]})
    )

    target = WorkspaceFileTarget([str(tmp_path / "workspace.yaml")])
    with dg.instance_for_test() as instance, WorkspaceProcessContext(instance, target) as workspace:
        graph = workspace.create_request_context().asset_graph
        (parent,) = graph.get(dg.AssetKey("newsletter")).parent_keys
        assert graph.get_repository_handle(parent).location_name == "shortlist"

    exec((tmp_path / "shop.py").read_text(), shop := {})
    (made,) = dg.materialize([shop["newsletter"]]).asset_materializations_for_node("newsletter")
    assert made.metadata["readers"].value == 2
