# One image for every role. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t nistor:0.1.0 .
# It holds no Java: give it NEO4J_URI.

FROM python:3.15-slim-trixie AS build
RUN python -m venv /opt/nistor
WORKDIR /source
COPY pyproject.toml README.md ./
COPY cypher cypher
COPY nistor nistor
RUN /opt/nistor/bin/pip install --no-cache-dir ".[google,looker]"

FROM python:3.15-slim-trixie
RUN useradd --uid 10001 --no-create-home --home-dir /tmp nistor
COPY --from=build /opt/nistor /opt/nistor
ENV PATH=/opt/nistor/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NISTOR_HOST=0.0.0.0 \
    NISTOR_HTTP_PORT=8080
# By number, so that Kubernetes can verify runAsNonRoot.
USER 10001
WORKDIR /workspace
EXPOSE 8080
ENTRYPOINT ["nistor"]
CMD ["serve"]
