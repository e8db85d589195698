# From the top of the repository: docker build -f deploy/Dockerfile -t hamstream .
FROM python:3.15-slim AS base
# The kernels' cache is keyed on the CPU model. Compiled for the generic one, it holds on any host.
ENV PATH=/opt/hamstream/bin:$PATH \
    NUMBA_CACHE_DIR=/opt/hamstream/kernels \
    NUMBA_CPU_NAME=generic

FROM base AS build
COPY pyproject.toml README.md /src/
COPY worker /src/worker
RUN python -m venv /opt/hamstream \
 && /opt/hamstream/bin/pip install --no-cache-dir /src \
 && /opt/hamstream/bin/python -m hamstream.warm \
 && chmod -R a+rX /opt/hamstream

FROM base
COPY --from=build /opt/hamstream /opt/hamstream
ENV HAMSTREAM_METRICS_HOST=0.0.0.0
USER 10001:10001
EXPOSE 9464
ENTRYPOINT ["hamstream"]
CMD ["run"]
