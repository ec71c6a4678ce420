# One image for Dagster, MLflow and Spark, so that the driver and the executors have the same libraries.
# From the project's root: docker build -f infra/Dockerfile -t shortlist .
FROM python:3.14-slim-trixie

# LightGBM needs libgomp, and Spark's scripts need ps.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 openjdk-25-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*

RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[postgres,s3]"

# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --create-home --uid 10001 shortlist \
    && install --directory --owner shortlist --group shortlist /opt/dagster /data/home /data/home/lake /data/mlflow
COPY infra/dagster.yaml infra/shortlist.toml workspace.yaml /opt/dagster/

ENV SHORTLIST_HOME=/data/home \
    DAGSTER_HOME=/opt/dagster \
    MLFLOW_DISABLE_TELEMETRY=true
USER 10001
WORKDIR /home/shortlist

# Proves the image, and fetches Delta's jars so that a container needs no Maven repository.
RUN shortlist doctor --spark local --home trial

CMD ["shortlist", "--help"]
