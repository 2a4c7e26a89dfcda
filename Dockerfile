# The CUDA libraries come as wheels, so the base image need only admit the host's driver.
FROM nvidia/cuda:13.0.2-base-ubuntu24.04

RUN apt-get update \
    && apt-get install -y --no-install-recommends python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md /source/
COPY omicsgpu /source/omicsgpu
COPY kernels /source/kernels
RUN python3 -m venv /opt/omicsgpu \
    && /opt/omicsgpu/bin/pip install --no-cache-dir "/source[cuda13,cuml,dask]" \
        "cupy-cuda13x==14.2.0" "cuml-cu13==26.10.*" "dask-cuda==26.10.*" "numba==0.64.*" \
    && useradd --create-home omicsgpu \
    && install --directory --owner omicsgpu /data

# Compiled code is cached under /tmp, which any --user can write.
ENV PATH=/opt/omicsgpu/bin:$PATH \
    CUPY_CACHE_DIR=/tmp/cupy NUMBA_CACHE_DIR=/tmp/numba MPLCONFIGDIR=/tmp/matplotlib
USER omicsgpu
WORKDIR /data
ENTRYPOINT ["omicsgpu"]
CMD ["--help"]
