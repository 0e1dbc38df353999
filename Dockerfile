FROM python:3.14-slim
COPY . /source
ARG GPU=no
RUN pip install --no-cache-dir uv \
    && sh /source/install.sh --system --no-cache /source \
    && useradd --create-home kgvqa \
    && install -d -o kgvqa /data
USER kgvqa
ENV KGVQA_HOME=/data/workspace KGVQA_CACHE=/data/cache HF_HOME=/data/models
ENTRYPOINT ["kgvqa"]
