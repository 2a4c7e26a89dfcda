# The CUDA libraries come as wheels, so the base image need only admit the host's driver.
FROM nvidia/cuda:13.0.2-base-ubuntu24.04

RUN apt-get update \
    && apt-get install -y --no-install-recommends python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md /source/
COPY omicsgpu /source/omicsgpu
COPY kernels /source/kernels
RUN python3 -m venv /opt/omicsgpu \
    && /opt/omicsgpu/bin/pip install --no-cache-dir "/source[cuml,dask]" \
        "cuml-cu13==26.10.*" "dask-cuda==26.10.*" "numba==0.64.*" \
    && useradd --create-home omicsgpu \
    && install --directory --owner omicsgpu /data

COPY scripts/entrypoint.sh /opt/omicsgpu/entrypoint.sh
ENV PATH=/opt/omicsgpu/bin:$PATH
USER omicsgpu
WORKDIR /data
ENTRYPOINT ["sh", "/opt/omicsgpu/entrypoint.sh"]
CMD ["--help"]
