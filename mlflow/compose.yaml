# The tracking server in containers. From this folder:
#   echo "POSTGRES_PASSWORD=$(openssl rand -hex 16)" > .env && docker compose up -d
services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -U, mlflow, -h, 127.0.0.1]
      interval: 3s
      retries: 20
    restart: unless-stopped

  mlflow:
    image: raysgl:0.1.0
    build: {context: .., dockerfile: cluster/Dockerfile}
    command: mlflow server --host 0.0.0.0 --port 5000 --serve-artifacts --artifacts-destination /artifacts
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://mlflow:${POSTGRES_PASSWORD}@postgres/mlflow
      MLFLOW_SERVER_ALLOWED_HOSTS: ${MLFLOW_SERVER_ALLOWED_HOSTS:-localhost:5000,127.0.0.1:5000,mlflow:5000}
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS: ${MLFLOW_SERVER_CORS_ALLOWED_ORIGINS:-http://localhost:5000}
    ports: ["${MLFLOW_HOST:-127.0.0.1}:5000:5000"]
    volumes: [artifacts:/artifacts]
    depends_on:
      postgres: {condition: service_healthy}
    restart: unless-stopped

volumes:
  database:
  artifacts:
