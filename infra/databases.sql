-- Dagster and MLflow have tables of the same names.
CREATE DATABASE dagster;
CREATE DATABASE mlflow;
