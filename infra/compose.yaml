# Shortlist on one Docker host. See docs/cluster.md.
# None of the web pages has a login, so they are published on loopback, and PostgreSQL and Spark's master not at all.
name: shortlist

x-service: &service
  image: shortlist
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-dagster: &dagster
  <<: *service
  environment:
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?put a password of your own in infra/.env}
    SHORTLIST_DAGSTER_STORE: postgresql+psycopg2://shortlist@postgres:5432/dagster
    SHORTLIST_MLFLOW_STORE: http://mlflow:5000
    SHORTLIST_MLFLOW_URL: http://127.0.0.1:5000
  volumes:
    - home:/data/home
    - lake:/data/home/lake
  depends_on:
    setup: {condition: service_completed_successfully}
    mlflow: {condition: service_healthy}

services:
  postgres:
    image: postgres:17
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: shortlist
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      # Over TCP, which is off until the databases have been made.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, shortlist]
      interval: 5s
      retries: 24

  # Builds the image. Makes the home, and Dagster's tables, which two processes cannot both make.
  setup:
    <<: *dagster
    build: {context: .., dockerfile: infra/Dockerfile}
    pull_policy: build
    restart: "no"
    command:
      - sh
      - -ec
      - |
        test -e /data/home/shortlist.toml || cp /opt/dagster/shortlist.toml /data/home/
        shortlist init
        dagster instance migrate
    depends_on:
      postgres: {condition: service_healthy}

  mlflow:
    <<: *service
    command: >-
      mlflow server --host 0.0.0.0 --port 5000 --workers 2 --artifacts-destination /data/mlflow
      --allowed-hosts mlflow:5000,127.0.0.1:5000,localhost:5000
    environment:
      PGPASSWORD: *password
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://shortlist@postgres:5432/mlflow
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes: ["mlflow:/data/mlflow"]
    ports: ["127.0.0.1:5000:5000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:5000/health')"]
      interval: 10s
      retries: 18
    depends_on:
      postgres: {condition: service_healthy}

  dagster-webserver:
    <<: *dagster
    command: dagster-webserver --workspace /opt/dagster/workspace.yaml --host 0.0.0.0 --port 3000
    ports: ["127.0.0.1:3000:3000"]

  # Runs, and so Spark's driver, are in this container.
  dagster-daemon:
    <<: *dagster
    command: dagster-daemon run --workspace /opt/dagster/workspace.yaml

  reports:
    <<: *service
    command: python -m http.server 3001 --bind 0.0.0.0 --directory /data/home/reports
    volumes: ["home:/data/home:ro"]
    ports: ["127.0.0.1:3001:3001"]
    depends_on:
      setup: {condition: service_completed_successfully}

  spark-master:
    <<: *service
    command: spark-class org.apache.spark.deploy.master.Master --host spark-master --port 7077 --webui-port 8080
    environment:
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false
    ports: ["127.0.0.1:8080:8080"]

  # Workers see the lake, but not the home's secret or the database's password.
  spark-worker:
    <<: *service
    command: >-
      spark-class org.apache.spark.deploy.worker.Worker --cores ${WORKER_CORES:-2} --memory ${WORKER_MEMORY:-4g}
      --work-dir /home/shortlist/work spark://spark-master:7077
    volumes: ["lake:/data/home/lake"]
    deploy: {replicas: 2}
    depends_on: [spark-master]

volumes:
  home:
  lake:
  mlflow:
  postgres:
